// SPDX-License-Identifier: BSD-2-Clause
/* Prints how busy each GPU was, with its top kernels and its memory. */
#include "export/text/gpu_text.h"

#include "analyze/findings/loop_gpus.h"
#include "base/text.h"
#include "base/units.h"
#include "export/text/terminal.h"
#include "symbols/demangle.h"

#define SHOWN_KERNELS 3
#define KERNEL_NAME_BYTES 48

static void print_busy_share_by_device(FILE *out, const struct loop_summary *loop)
{
    AUTO_FREE char *list = list_busy_shares(loop, "for ");

    if (loop->device_times.count > 1)
        print_wrapped(out, "     ", "That counts work on any GPU: %s.", list);
}

void print_loop_gpu(FILE *out, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    struct short_text busy = format_share(totals->gpu.busy_ns, totals->gpu_length_ns);

    if (totals->gpu_incomplete_ns)
        print_wrapped(out, "GPU: ",
                      "busy for at least %s of step time. Its idle time is unknown for %s of "
                      "step time, because too many GPU records were lost there.",
                      busy.text,
                      format_share(totals->gpu_incomplete_ns, totals->gpu_length_ns).text);
    else if (totals->gpu_length_ns && totals->input_length_ns)
        print_sentence(
            out, "GPU: busy for %s of step time; idle for %s while the host waited for input.",
            busy.text, format_share(totals->gpu.starved_ns, totals->gpu_length_ns).text);
    else if (totals->gpu_length_ns)
        print_line(out, "GPU: busy for %s of step time.", busy.text);
    else if (totals->gpu_wait_ns)
        print_line(out, "GPU: CUDA's synchronisation calls take %s of step time.",
                   format_share(totals->gpu_wait_ns, totals->length_ns).text);
    print_busy_share_by_device(out, loop);
}

static void print_kernels(FILE *out, const struct gpu_device *device)
{
    struct kernel_total top[SHOWN_KERNELS];
    size_t count = gpu_device_top_kernels(device, top, SHOWN_KERNELS);

    for (size_t i = 0; i < count && device->kernel_ns; i++) {
        AUTO_FREE char *short_name = short_kernel_name(top[i].name ?: "unnamed kernel");
        AUTO_FREE char *name = text_abbreviate(short_name, KERNEL_NAME_BYTES);
        AUTO_FREE char *lead =
            format_string("%7s  ", format_share(top[i].total_ns, device->kernel_ns).text);

        print_wrapped(out, lead, "%s, %s x %s", name, format_count(top[i].count).text,
                      format_duration(top[i].total_ns / top[i].count).text);
    }
}

static void print_overlap(FILE *out, const struct gpu_device *device)
{
    static const struct {
        enum gpu_work work;
        const char *name;
    } kinds[] = {{WORK_COLLECTIVE, "collectives"}, {WORK_COPY, "copies"}};
    AUTO_FREE char *text =
        format_string("compute %s", format_duration(gpu_device_time_ns(device, WORK_COMPUTE)).text);

    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        uint64_t time_ns = gpu_device_time_ns(device, kinds[i].work);

        if (!time_ns)
            continue;
        AUTO_FREE char *clause =
            format_string("%s %s, %s beside compute", kinds[i].name, format_duration(time_ns).text,
                          format_share(gpu_device_overlap_ns(device, kinds[i].work), time_ns).text);

        text_append(&text, "; ", clause);
    }
    if (gpu_device_time_ns(device, WORK_COLLECTIVE | WORK_COPY))
        print_wrapped(out, "   time  ", "%s", text);
}

/* Prefers a curve that records the memory used by tensors, then the one with the higher peak. */
static bool is_better_curve(const struct gpu_memory_curve *a, const struct gpu_memory_curve *b)
{
    if (a->peak.has_used != b->peak.has_used)
        return a->peak.has_used;
    return a->peak.held_bytes > b->peak.held_bytes;
}

static void print_gpu_memory(FILE *out, const struct gpu_memory *memory, uint32_t device)
{
    const struct gpu_memory_curve *best = NULL;

    vector_for_each (curve, &memory->curves)
        if (curve->device == device && (!best || is_better_curve(curve, best)))
            best = curve;
    if (best && best->peak.has_used)
        print_wrapped(out, " memory  ", "peak %s in tensors, of %s reserved; %s at the end",
                      format_size(best->peak.used_bytes).text,
                      format_size(best->peak.held_bytes).text,
                      format_size(best->last.used_bytes).text);
    else if (best)
        print_wrapped(out, " memory  ", "peak %s allocated by process %u%s",
                      format_size(best->peak.held_bytes).text, best->pid,
                      best->source == GPU_MEMORY_DRIVER_LATE ? " since tracing began" : "");
}

static void print_gpu_waits(FILE *out, const struct summary *summary)
{
    uint64_t wait_ns = 0;

    vector_for_each (thread, &summary->model->threads.all)
        wait_ns += thread_recent_past_of(analysis_window(summary->analysis), *thread)->gpu_wait_ns;
    if (wait_ns)
        print_line(out, "Threads spent %s in all in CUDA's synchronisation calls.",
                   format_duration(wait_ns).text);
}

static const struct gpu_device *busiest_device(const struct gpu *gpu)
{
    const struct gpu_device *busiest = NULL;

    vector_for_each (device, &gpu->devices.all)
        if (gpu_device_was_used(device) && (!busiest || device->kernel_ns > busiest->kernel_ns))
            busiest = device;
    return busiest;
}

static void print_device(FILE *out, const struct gpu_device *device)
{
    print_sentence(out, "GPU %u (%s): %s kernels, %s copies, busy for %s of %s.", device->id,
                   device->properties.name ?: "unnamed", format_count(device->kernels).text,
                   format_count(device->copies).text,
                   format_duration(gpu_device_time_ns(device, ANY_WORK)).text,
                   format_duration(period_length(device->span)).text);
}

void print_top_kernels(FILE *out, const struct summary *summary)
{
    const struct gpu_device *busiest = busiest_device(&summary->model->gpu);

    if (!busiest)
        return;
    print_device(out, busiest);
    print_kernels(out, busiest);
}

/* A job's devices usually do the same work, so only the busiest is shown in detail. */
void print_devices(FILE *out, const struct summary *summary)
{
    const struct gpu *gpu = &summary->model->gpu;
    const struct gpu_device *busiest = busiest_device(gpu);

    vector_for_each (device, &gpu->devices.all) {
        if (!gpu_device_was_used(device))
            continue;
        print_device(out, device);
        if (device != busiest)
            continue;
        print_kernels(out, device);
        print_overlap(out, device);
        print_gpu_memory(out, &gpu->memory, device->id);
    }
    if (!summary->uses_gpu)
        return;
    if (summary->no_gpu_reason) {
        print_sentence(out, "No GPU data: %s.", summary->no_gpu_reason);
        print_gpu_waits(out, summary);
    } else if (!busiest) {
        print_line(out, "GPU: traced, but no work was recorded on it.");
    }
}
