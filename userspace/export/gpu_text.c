// SPDX-License-Identifier: BSD-2-Clause
#include "export/gpu_text.h"

#include "base/units.h"
#include "export/terminal.h"

static void print_gpu_waits(FILE *out, const struct summary *summary)
{
    uint64_t wait_ns = 0;

    vector_for_each (thread, &summary->model->threads.all)
        wait_ns += history_of(analysis_history(summary->analysis), *thread)->gpu_wait_ns;
    if (wait_ns)
        print_line(out, "Threads spent %s in all in CUDA's synchronisation calls.",
                   format_duration(wait_ns).text);
}

void print_devices(FILE *out, const struct summary *summary)
{
    bool was_any_used = false;

    vector_for_each (device, &summary->model->gpu.devices) {
        if (!gpu_device_was_used(device))
            continue;
        was_any_used = true;
        print_sentence(out, "GPU %u (%s): %s kernels, %s copies, busy for %s in all.", device->id,
                       device->properties.name ?: "unnamed", format_count(device->kernels).text,
                       format_count(device->copies).text, format_duration(device->busy_ns).text);
    }
    if (summary->no_gpu_reason) {
        print_sentence(out, "No GPU data: %s.", summary->no_gpu_reason);
        print_gpu_waits(out, summary);
    } else if (!was_any_used) {
        print_line(out, "GPU: traced, but no work was recorded on it.");
    }
}
