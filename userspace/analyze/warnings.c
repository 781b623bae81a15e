// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/warnings.h"

#include "base/text.h"
#include "base/units.h"

static PRINTF_LIKE(2, 3) void warn(struct summary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vector_push(&summary->warnings, format_string_v(format, arguments));
    va_end(arguments);
}

static uint64_t loss_of(const struct recording *recording, const char *counter)
{
    vector_for_each (loss, &recording->losses)
        if (strcmp(loss->counter, counter) == 0)
            return loss->count;
    return 0;
}

static void warn_of_recording(struct summary *summary, const struct recording *recording)
{
    if (recording->is_damaged)
        warn(summary, "Part of the capture is damaged or cut off; the rest is reported.");
    else if (!recording->has_stopped)
        warn(summary, "The recording was cut short, or is still going; it is reported as far as it "
                      "was written.");
    if (recording->settings.no_probes_reason)
        warn(summary, "Scheduling, syscalls and framework steps were not recorded: %s.",
             recording->settings.no_probes_reason);
    if (loss_of(recording, "ring_full"))
        warn(summary, "The collector fell behind, so the timeline has holes; sums per thread are "
                      "still exact. A lower --level makes fewer events.");
    vector_for_each (notice, &recording->notices.strings)
        warn(summary, "%s", *notice);
}

static void warn_of_gpu(struct summary *summary, const struct gpu *gpu)
{
    const char *reason = NULL;
    bool was_traced = false;

    vector_for_each (process, &gpu->processes) {
        was_traced |= process->was_traced;
        if (process->state == GPU_UNAVAILABLE && !reason)
            reason = process->detail ?: "CUPTI did not start";
    }
    if (!was_traced) {
        summary->no_gpu_reason = copy_string(reason ?: "the job never initialised CUDA");
        return;
    }
    vector_for_each (process, &gpu->processes) {
        const char *detail = process->detail ?: "no reason was given";

        if (process->state == GPU_UNAVAILABLE)
            warn(summary, "No GPU data for process %u: %s.", process->pid, detail);
        else if (process->state == GPU_CUT_SHORT)
            warn(summary, "GPU data for process %u ends %s into the recording: %s.", process->pid,
                 format_duration(
                     excess(process->traced.end_ns, summary->model->recording.period.start_ns))
                     .text,
                 detail);
    }
    if (gpu->ops_without_launch)
        warn(summary, "GPU operations with no launch call on record, and so in no step: %s.",
             format_count(gpu->ops_without_launch).text);
}

static void warn_of_no_steps(struct summary *summary, const struct recording *recording)
{
    if (recording->settings.step_range)
        warn(summary, "No steps were found: the job finished no NVTX range named \"%s\".",
             recording->settings.step_range);
    else if (recording->settings.no_probes_reason)
        warn(summary,
             "No steps were found: without the probes, only NVTX ranges named \"step\" and "
             "the calls of stallplane.h mark them.");
    else
        warn(summary,
             "No steps were found: the job finished no PyTorch backward pass, tf.data loop, NVTX "
             "range named \"step\" or step of stallplane.h, and %s.",
             recording->settings.level == LEVEL_LIGHT
                 ? "inferring them takes --level normal"
                 : "no loop in its stacks or reads was clear enough to infer them from");
}

void warnings_gather(struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;

    warn_of_recording(summary, recording);
    warn_of_gpu(summary, &summary->model->gpu);
    if (!summary->loops.count)
        warn_of_no_steps(summary, recording);
}

char *describe_losses(const struct recording *recording)
{
    uint64_t total = recording_total_loss(recording);
    AUTO_FREE char *list = NULL;

    if (!total)
        return copy_string(recording->losses.count ? "No events lost." : "Losses are not known.");
    vector_for_each (loss, &recording->losses) {
        if (!loss->count)
            continue;
        text_append(&list, ", ", loss->counter);
        text_append(&list, " ", format_count(loss->count).text);
    }
    return format_string("%s event%s lost (%s).", format_count(total).text, total == 1 ? "" : "s",
                         list);
}
