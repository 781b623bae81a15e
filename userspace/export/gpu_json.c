// SPDX-License-Identifier: BSD-2-Clause
#include "export/gpu_json.h"

#include "export/json_values.h"
#include "symbols/demangle.h"

#define LISTED_KERNELS 20

static json_t *describe_kernels(const struct gpu_device *device)
{
    struct kernel_total top[LISTED_KERNELS];
    size_t count = gpu_device_top_kernels(device, top, LISTED_KERNELS);
    json_t *kernels = json_array();

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = top[i].name ? demangle(top[i].name) : NULL;

        json_array_append_new(kernels, OBJECT({"name", text(name)}, {"count", number(top[i].count)},
                                              {"total_ns", number(top[i].total_ns)}));
    }
    return kernels;
}

static json_t *describe_use(const struct gpu_memory_use *use)
{
    return OBJECT({"held_bytes", number(use->held_bytes)},
                  {"used_bytes", measured(use->has_used, use->used_bytes)});
}

static json_t *describe_memory(const struct gpu_memory *memory, uint32_t device)
{
    json_t *curves = json_array();

    vector_for_each (curve, &memory->curves)
        if (curve->device == device)
            json_array_append_new(
                curves,
                OBJECT({"pid", number(curve->pid)},
                       {"whole", json_boolean(curve->source != GPU_MEMORY_DRIVER_LATE)},
                       {"first", describe_use(&curve->first)}, {"last", describe_use(&curve->last)},
                       {"peak", describe_use(&curve->peak)}));
    return curves;
}

static json_t *describe_device(const struct gpu *gpu, const struct gpu_device *device)
{
    uint64_t busy_ns = gpu_device_time_ns(device, ANY_WORK);

    return OBJECT({"id", number(device->id)}, {"name", text(device->properties.name)},
                  {"kernels", number(device->kernels)}, {"kernel_ns", number(device->kernel_ns)},
                  {"busy_ns", number(busy_ns)},
                  {"idle_ns", number(excess(period_length(device->span), busy_ns))},
                  {"copies", number(device->copies)}, {"copy_bytes", number(device->copy_bytes)},
                  {"pageable_bytes", number(device->pageable_bytes)},
                  {"memsets", number(device->memsets)},
                  {"compute_ns", number(gpu_device_time_ns(device, WORK_COMPUTE))},
                  {"collective_ns", number(gpu_device_time_ns(device, WORK_COLLECTIVE))},
                  {"collective_overlap_ns", number(gpu_device_overlap_ns(device, WORK_COLLECTIVE))},
                  {"copy_ns", number(gpu_device_time_ns(device, WORK_COPY))},
                  {"copy_overlap_ns", number(gpu_device_overlap_ns(device, WORK_COPY))},
                  {"top_kernels", describe_kernels(device)},
                  {"memory", describe_memory(&gpu->memory, device->id)});
}

json_t *describe_gpu(const struct summary *summary)
{
    const struct gpu *gpu = &summary->model->gpu;
    json_t *devices = json_array();

    vector_for_each (device, &gpu->devices.all)
        if (gpu_device_was_used(device))
            json_array_append_new(devices, describe_device(gpu, device));
    return OBJECT({"recorded", json_boolean(!summary->no_gpu_reason)},
                  {"reason", text(summary->no_gpu_reason)}, {"devices", devices});
}

json_t *describe_loop_gpu(const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;

    if (!totals->gpu_steps)
        return json_null();
    return OBJECT({"busy_share", share(totals->gpu.busy_ns, totals->gpu_length_ns)},
                  {"starved_share", share(totals->gpu.starved_ns,
                                          totals->input_length_ns ? totals->gpu_length_ns : 0)});
}

json_t *describe_step_gpu(const struct step *step)
{
    const struct step_gpu *gpu = &step->gpu;

    if (!step->has_gpu)
        return json_null();
    return OBJECT(
        {"kernels", number(gpu->kernels)}, {"kernel_ns", number(gpu->kernel_ns)},
        {"collective_ns", number(gpu->collective_ns)}, {"busy_ns", number(gpu->busy_ns)},
        {"idle_ns", measured(!gpu->has_holes, period_length(step->period) - gpu->busy_ns)},
        {"queued_ns", number(gpu->queued_ns)},
        {"starved_ns", measured(step->has_input, gpu->starved_ns)},
        {"memory", gpu->has_memory ? describe_use(&gpu->memory) : json_null()});
}
