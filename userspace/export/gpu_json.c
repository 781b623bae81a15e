// SPDX-License-Identifier: BSD-2-Clause
#include "export/gpu_json.h"

#include "export/json_values.h"

json_t *describe_gpu(const struct summary *summary)
{
    json_t *devices = json_array();

    vector_for_each (device, &summary->model->gpu.devices)
        if (gpu_device_was_used(device))
            json_array_append_new(devices, OBJECT({"id", number(device->id)},
                                                  {"name", text(device->properties.name)},
                                                  {"kernels", number(device->kernels)},
                                                  {"kernel_ns", number(device->kernel_ns)},
                                                  {"busy_ns", number(device->busy_ns)},
                                                  {"copies", number(device->copies)},
                                                  {"copy_bytes", number(device->copy_bytes)},
                                                  {"memsets", number(device->memsets)}));
    return OBJECT({"recorded", json_boolean(!summary->no_gpu_reason)},
                  {"reason", text(summary->no_gpu_reason)}, {"devices", devices});
}

json_t *describe_loop_gpu(const struct loop_summary *loop)
{
    return NULL;
}

json_t *describe_step_gpu(const struct step *step)
{
    if (!step->has_gpu)
        return json_null();
    return OBJECT({"kernels", number(step->gpu.kernels)},
                  {"kernel_ns", number(step->gpu.kernel_ns)},
                  {"busy_ns", number(step->gpu.busy_ns)},
                  {"starved_ns", measured(step->has_input, step->gpu.starved_ns)});
}
