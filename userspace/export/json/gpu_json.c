// SPDX-License-Identifier: BSD-2-Clause
/* Describes GPUs, their health and NCCL's collectives for the JSON report. */
#include "export/json/gpu_json.h"

#include <inttypes.h>

#include "analyze/findings/loop_gpus.h"
#include "capture/schema.h"
#include "export/json/json_values.h"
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

static json_t *describe_memory_use(const struct gpu_memory_use *use)
{
    return OBJECT({"held_bytes", number(use->held_bytes)},
                  {"used_bytes", measured(use->has_used, use->used_bytes)});
}

static json_t *describe_memory_curves(const struct gpu_memory *memory, uint32_t device)
{
    json_t *curves = json_array();

    vector_for_each (curve, &memory->curves)
        if (curve->device == device)
            json_array_append_new(
                curves, OBJECT({"pid", number(curve->pid)},
                               {"whole", json_boolean(curve->source != GPU_MEMORY_DRIVER_LATE)},
                               {"first", describe_memory_use(&curve->first)},
                               {"last", describe_memory_use(&curve->last)},
                               {"peak", describe_memory_use(&curve->peak)}));
    return curves;
}

static json_t *describe_device(const struct gpu *gpu, const struct gpu_device *device)
{
    uint64_t busy_ns = gpu_device_time_ns(device, ANY_WORK);

    return OBJECT({"id", number(device->id)}, {"name", text(device->properties.name)},
                  {"kernels", number(device->kernels)}, {"kernel_ns", number(device->kernel_ns)},
                  {"busy_ns", number(busy_ns)},
                  {"idle_ns", number(sub_sat(period_length(device->span), busy_ns))},
                  {"copies", number(device->copies)}, {"copy_bytes", number(device->copy_bytes)},
                  {"pageable_bytes", number(device->pageable_bytes)},
                  {"memsets", number(device->memsets)},
                  {"compute_ns", number(gpu_device_time_ns(device, WORK_COMPUTE))},
                  {"collective_ns", number(gpu_device_time_ns(device, WORK_COLLECTIVE))},
                  {"collective_overlap_ns", number(gpu_device_overlap_ns(device, WORK_COLLECTIVE))},
                  {"copy_ns", number(gpu_device_time_ns(device, WORK_COPY))},
                  {"copy_overlap_ns", number(gpu_device_overlap_ns(device, WORK_COPY))},
                  {"top_kernels", describe_kernels(device)},
                  {"memory", describe_memory_curves(&gpu->memory, device->id)});
}

static json_t *describe_throttles(const struct gpu_health *health)
{
    uint32_t throttles = 0;

    if (!(health->last.known & FIGURE_THROTTLES))
        return json_null();
    json_t *list = json_array();

    vector_for_each (sample, &health->samples)
        throttles |= sample->throttles;
    for (size_t bit = 0; throttle_names[bit]; bit++)
        if (throttles >> bit & 1)
            json_array_append_new(list, text(throttle_names[bit]));
    return list;
}

static json_t *nonzero_or_null(uint64_t value)
{
    return measured(value, value);
}

static json_t *describe_health(const struct model *model, const struct gpu_health *health)
{
    const struct gpu_health_record *first = &health->first, *last = &health->last;
    struct health_means means = gpu_health_means(health, model->recording.period);
    CLEANUP(evidence_deinit) struct evidence evidence = {0};
    json_t *xids = (last->known & FIGURE_XIDS) || health->xids.count ? json_array() : json_null();
    json_t *problems = json_array();

    vector_for_each (xid, &health->xids)
        json_array_append_new(xids, number(xid->xid));
    add_gpu_health_evidence(model, health, model->recording.period, ALL_HEALTH, &evidence);
    vector_for_each (line, &evidence.lines)
        json_array_append_new(problems, text(*line + strspn(*line, " ")));
    return OBJECT(
        {"index", number(first->index)}, {"uuid", text(first->uuid)},
        {"used", json_boolean(is_gpu_used_by_job(model, health))},
        {"busy_share", share(means.busy_percent, last->known & FIGURE_BUSY ? 100 : 0)},
        {"clock_mhz", nonzero_or_null(means.clock_mhz)},
        {"max_clock_mhz", nonzero_or_null(last->max_clock_mhz)},
        {"throttles", describe_throttles(health)},
        {"max_temperature_c", nonzero_or_null(health->max_temperature_c)},
        {"pcie_width", nonzero_or_null(health->busy_pcie_width)},
        {"max_pcie_width", nonzero_or_null(last->max_pcie_width)},
        {"memory_errors", measured(last->known & FIGURE_MEMORY_ERRORS,
                                   sub_sat(last->uncorrected_errors, first->uncorrected_errors))},
        {"link_errors", measured(last->known & FIGURE_LINK_ERRORS,
                                 sub_sat(last->link_errors, first->link_errors))},
        {"other_processes",
         measured(last->known & FIGURE_PROCESSES, count_other_processes(model, health))},
        {"xids", xids}, {"problems", problems});
}

static json_t *describe_all_health(const struct model *model)
{
    json_t *list = model->gpu.health.all.count ? json_array() : json_null();

    vector_for_each (health, &model->gpu.health.all)
        json_array_append_new(list, describe_health(model, health));
    return list;
}

static json_t *describe_group(const struct group *group)
{
    AUTO_FREE char *communicator = format_string("%016" PRIx64, group->communicator);
    json_t *members = json_array();
    uint64_t sample_divisor = max_u64(group->samples, 1);

    vector_for_each (member, &group->members) {
        const struct rank_process *process = member->process;

        json_array_append_new(
            members, OBJECT({"rank", measured(process->has_rank, process->rank)},
                            {"host", text(process->host)}, {"pid", number(process->pid)},
                            {"mean_wait_ns", measured(group->members.count > 1 && group->samples,
                                                      member->waited_ns / sample_divisor)}));
    }
    return OBJECT(
        {"kind", text(collective_names[group->kind])},
        {"communicator", text(group->communicator ? communicator : NULL)},
        {"size", nonzero_or_null(group->ranks)}, {"whole", json_boolean(group->is_fully_recorded)},
        {"calls", number(group->calls)},
        {"mean_bytes", measured(group->samples, group->bytes / sample_divisor)},
        {"mean_transfer_ns", measured(group->samples, group->transfer_ns / sample_divisor)},
        {"bus_bytes_per_s",
         group_bus_bytes(group) > 0 ? json_real(1e9 * group_rate(group)) : json_null()},
        {"slow", json_boolean(group->is_slow)}, {"members", members});
}

json_t *describe_collectives(const struct group_set *set)
{
    json_t *list = json_array();

    vector_for_each (group, &set->groups)
        json_array_append_new(list, describe_group(*group));
    return list;
}

json_t *describe_gpu(const struct summary *summary)
{
    const struct gpu *gpu = &summary->model->gpu;
    json_t *devices = json_array();

    vector_for_each (device, &gpu->devices.all)
        if (gpu_device_was_used(device))
            json_array_append_new(devices, describe_device(gpu, device));
    return OBJECT({"recorded", json_boolean(!summary->no_gpu_reason)},
                  {"reason", text(summary->no_gpu_reason)}, {"devices", devices},
                  {"health", describe_all_health(summary->model)});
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
        {"idle_ns", measured(!gpu->has_lost_records, period_length(step->period) - gpu->busy_ns)},
        {"queued_ns", number(gpu->queued_ns)},
        {"starved_ns", measured(step->has_input, gpu->starved_ns)},
        {"memory", gpu->has_memory ? describe_memory_use(&gpu->memory) : json_null()});
}

json_t *describe_loop_devices(const struct loop_summary *loop)
{
    json_t *list = json_array();

    vector_for_each (device, &loop->device_times) {
        json_t *busy = share(device->busy_ns, loop->totals.gpu_length_ns);

        json_array_append_new(list, OBJECT({"id", number(device->device)}, {"busy_share", busy}));
    }
    return list;
}
