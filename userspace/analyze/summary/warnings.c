// SPDX-License-Identifier: BSD-2-Clause
/* Checks a summary for lost data, missing GPU data and missing steps, and words the warnings. */
#include "analyze/summary/warnings.h"

#include <inttypes.h>

#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/names.h"
#include "base/text.h"
#include "base/units.h"

#define IDLE_COMMAND_DIVISOR 4 /* a command is idle if it ran for at most 1/4 of the recording */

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
    if (recording->settings.imported_from)
        warn(summary,
             "Imported from %s, which records no scheduling or syscalls; `stallplane import "
             "--into` joins such a file with a recording.",
             recording->settings.imported_from);
    else if (recording_is_sampled(recording))
        warn(summary, "Sampled from /proc. Probes would add %s, but %s.",
             recording->settings.lacks_scheduler_totals
                 ? "files, locks, waits for a CPU and native stacks"
                 : "exact wakers, short waits, syscall counts and native stacks",
             recording->settings.no_probes_reason ?: "they were not loaded");
    else if (recording->settings.no_probes_reason)
        warn(summary, "Scheduling and syscalls were not recorded: %s.",
             recording->settings.no_probes_reason);
    if (loss_of(recording, "ring_full"))
        warn(summary, "The collector fell behind, so the timeline has holes; sums per thread are "
                      "still exact. Raise --buffer-size, or lower --level.");
    if (loss_of(recording, "write_queue_full"))
        warn(summary, "The log directory stalled for so long that records were dropped. Record to "
                      "a local disk, with -o.");
    if (loss_of(recording, "untraced_threads"))
        warn(summary, "The kernel had no memory to trace some threads, so workers may be missing. "
                      "Leave the host more memory free.");
    if (loss_of(recording, "missed_mappings"))
        warn(summary,
             "Processes started faster than they could be followed, so a framework's steps "
             "or Python's stacks may be missing. Attach again once the job runs.");
    if (loss_of(recording, "agents_refused"))
        warn(summary, "Some processes' marks and GPU work are missing. Raise the job's ulimit -n "
                      "and -f, and use the libstallplane.so that came with this stallplane.");
    if (loss_of(recording, LOSS_ANALYSIS_STACKS) || loss_of(recording, LOSS_ANALYSIS_NAMES))
        warn(summary,
             "The job has too many different stacks or files, so later ones have no line or name. "
             "Record a shorter time, with -d or --steps.");
    if (loss_of(recording, LOSS_ANALYSIS_GPU) && summary->loops.count)
        warn(summary, "Some steps launch too much GPU work to hold in memory, and have no GPU "
                      "figures. Mark shorter steps.");
    vector_for_each (notice, &recording->notices.strings)
        warn(summary, "%s", *notice);
}

static void warn_of_pauses(struct summary *summary, const struct model *model)
{
    const struct period_set *pauses = &model->thinned.pauses;
    struct period whole = model->recording.period;

    if (!pauses->periods.count)
        return;
    uint64_t first_ns = sub_sat(pauses->periods.items[0].start_ns, whole.start_ns);
    uint64_t detail_ns = period_length(whole) - period_set_overlap(pauses, whole);
    bool ends_in_pause = vector_last(&pauses->periods)->end_ns >= whole.end_ns;
    size_t windows = pauses->periods.count - (ends_in_pause ? 1 : 0);

    warn(summary,
         "To stay within its size bound, the recording has detail for its first %s, and for %s "
         "more in %s window%s. Other steps were only timed. `record --max-size none` keeps all.",
         format_duration(first_ns).text, format_duration(sub_sat(detail_ns, first_ns)).text,
         format_count(windows).text, windows == 1 ? "" : "s");
}

static void warn_of_gpu_records(struct summary *summary, const struct gpu *gpu)
{
    static const struct {
        const char *counter;
        const char *text;
    } losses[] = {
        {"agent_ring_full", "GPU records and marks that came faster than the collector read them "
                            "(give it a CPU of its own)"},
        {"cupti_dropped",
         "GPU records that CUPTI dropped (leave more host and device memory free)"},
        {"gpu_mistimed", "GPU records left out for impossible times, as when the wall clock jumps"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(losses); i++) {
        uint64_t count = loss_of(&summary->model->recording, losses[i].counter);

        if (count)
            warn(summary, "%s: %s.", losses[i].text, format_count(count).text);
    }
    /*
     * If thinning paused the detail, operations that were launched in a pause have no launch
     * record, which is expected.
     */
    if (gpu->ops_without_launch && !summary->model->thinned.pauses.periods.count)
        warn(summary, "GPU operations with no launch call on record, and so in no step: %s.",
             format_count(gpu->ops_without_launch).text);
    if (gpu->ops_with_estimated_end)
        warn(summary,
             "GPU operations that ran for so long that their ends are estimated, and include the "
             "work queued behind them: %s.",
             format_count(gpu->ops_with_estimated_end).text);
    if (gpu->ops_before_launch)
        warn(summary,
             "GPU operations that the GPU's clock put before their launch, and that were "
             "moved to it: %s.",
             format_count(gpu->ops_before_launch).text);
}

/*
 * In a recording that attached to a job, some processes may have the agent loaded and others not.
 */
static void warn_of_loops_without_agent(struct summary *summary, const struct gpu *gpu)
{
    const struct gpu_process *whole_job = gpu_find_process(gpu, 0);

    vector_for_each (loop, &summary->loops) {
        const struct thread *thread = loop->loop->thread;
        bool uses_gpu =
            thread_recent_past_of(analysis_window(summary->analysis), thread)->gpu_wait_ns > 0;

        if (uses_gpu && whole_job && whole_job->detail && !gpu_find_process(gpu, thread->pid))
            warn(summary, "No GPU data for process %u: %s.", thread->pid, whole_job->detail);
    }
}

static void warn_of_gpu(struct summary *summary, const struct gpu *gpu)
{
    const struct gpu_process *untraced = NULL;
    bool was_traced = false;

    /* Prefer a process's own reason to the reason for the whole job, whose pid is 0. */
    vector_for_each (process, &gpu->processes) {
        was_traced |= process->was_traced;
        summary->uses_gpu |= process->pid != 0;
        if (process->state == GPU_UNAVAILABLE && (!untraced || !untraced->pid))
            untraced = process;
    }
    summary->uses_gpu |= was_traced;
    vector_for_each (thread, &summary->model->threads.all)
        summary->uses_gpu |=
            thread_recent_past_of(analysis_window(summary->analysis), *thread)->gpu_wait_ns > 0;
    if (!was_traced) {
        const char *reason = "the job never initialised CUDA";

        if (untraced)
            reason = untraced->detail ?: "CUPTI did not start";
        summary->no_gpu_reason = copy_string(reason);
        return;
    }
    vector_for_each (process, &gpu->processes) {
        const char *detail = process->detail ?: "no reason was given";

        if (process->state == GPU_UNAVAILABLE && process->pid)
            warn(summary, "No GPU data for process %u: %s.", process->pid, detail);
        else if (process->state == GPU_CUT_SHORT)
            warn(summary, "GPU data for process %u ends %s into the recording: %s.", process->pid,
                 format_duration(
                     sub_sat(process->traced.end_ns, summary->model->recording.period.start_ns))
                     .text,
                 detail);
    }
    warn_of_loops_without_agent(summary, gpu);
    warn_of_gpu_records(summary, gpu);
}

/* A GPU fault, or another job on the GPU, is reported even if no step has been slowed yet. */
static void warn_of_gpu_health(struct summary *summary, const struct model *model)
{
    vector_for_each (health, &model->gpu.health.all) {
        CLEANUP(evidence_deinit) struct evidence evidence = {0};

        if (is_gpu_used_by_job(model, health) ||
            scope_can_be_entered(model->recording.settings.scope))
            add_gpu_health_evidence(model, health, model->recording.period, ALL_HEALTH, &evidence);
        vector_for_each (line, &evidence.lines)
            if (**line != ' ')
                warn(summary, "%s.", *line);
    }
}

/* A process that the command left running in the background. */
static const struct thread *find_survivor(const struct model *model)
{
    if (model->recording.settings.scope != SCOPE_COMMAND || !model->recording.job_ended)
        return NULL;
    vector_for_each (thread, &model->threads.all)
        if ((*thread)->creator && (*thread)->leader == *thread && !(*thread)->has_exited)
            return *thread;
    return NULL;
}

static void warn_of_no_steps(struct summary *summary, const struct recording *recording)
{
    const struct thread *survivor = find_survivor(summary->model);
    struct timed_steps timed = timed_steps_sum(most_timed_steps(&summary->model->thinned));

    if (timed.count)
        warn(summary,
             "No step has detail, so there is no verdict. The %s that were timed take %s each, of "
             "which getting the batch is %s.",
             format_count(timed.count).text, format_duration(timed.whole_ns / timed.count).text,
             format_duration(timed.input_ns / timed.count).text);
    else if (survivor)
        warn(summary,
             "No steps were found: the command ended, and left %s (pid %u) still running. Run "
             "that in the foreground, or attach to it with --pid.",
             survivor->name ?: "a process", survivor->pid);
    else if (recording->settings.imported_from)
        warn(summary, "No steps were found: the file has no step markers and no iterator's "
                      "fetches. Call step() on torch.profiler, or wrap each step in "
                      "Trace(\"train\", step_num=N, _r=1) or jax.profiler.StepTraceAnnotation.");
    else if (scope_can_be_entered(recording->settings.scope))
        warn(summary, "No training loop was found among these processes.");
    else if (summary->hangs.count)
        warn(summary, "No steps were found: none finished during the recording.");
    else if (recording->settings.step_function)
        return; /* warn_of_step_function has already given the reason */
    else if (recording->settings.step_range)
        warn(summary, "No steps were found: the job finished no NVTX range named \"%s\".",
             recording->settings.step_range);
    else if (!recording_has_threads(recording))
        warn(summary, "No steps were found: in such a recording they must be marked, with "
                      "Trace(name, step_num=N), steps(loader), stallplane_step_begin or an NVTX "
                      "range named \"step\".");
    else if (recording_is_sampled(recording))
        warn(summary, "No steps were found: the job marks none, and no loop was clear enough in "
                      "the samples. If a Python function is the step, name it with "
                      "--step-function, or mark it with stallplane.Trace.");
    else
        warn(summary, "No steps were found: the job marks none, and %s.",
             recording->settings.level == LEVEL_LIGHT
                 ? "inferring them needs --level normal"
                 : "no loop was clear enough. If a function is the step, name it with "
                   "--step-function");
}

static void warn_of_step_function(struct summary *summary, const struct recording *recording)
{
    const char *name = recording->settings.step_function;
    bool was_called = false;

    vector_for_each (loop, &summary->loops) {
        was_called |=
            loop->loop->method <= METHOD_PYTHON_FUNCTION || loop->loop->is_of_step_function;
        if (loop->loop->is_undersampled)
            warn(summary,
                 "%s is called about as often as it is sampled, so some steps hold several "
                 "calls. Mark them with stallplane.Trace to count each.",
                 name);
    }
    if (!was_called)
        warn(summary,
             "No call of \"%s\" was seen%s. Name a Python function as train_step or Engine.step, "
             "or a native symbol, which needs the probes.",
             name,
             summary->loops.count ? ", so these steps were found without it"
                                  : ", so no steps were found");
}

/* `docker run`, `sbatch --wait` and `ray job submit` only ask a daemon to start the job. */
static void warn_if_job_ran_elsewhere(struct summary *summary, const struct recording *recording)
{
    const struct thread_table *threads = &summary->model->threads;
    struct wait_sum longest = {.blocked_ns =
                                   period_length(recording->period) / IDLE_COMMAND_DIVISOR};
    struct wait_sum waits[THREAD_WAITS];

    if (recording->settings.scope != SCOPE_COMMAND || !recording_has_threads(recording) ||
        !threads->all.count || summary->hangs.count || !summary->no_gpu_reason ||
        threads->running_ns > period_length(recording->period) / IDLE_COMMAND_DIVISOR)
        return;
    vector_for_each (thread, &threads->all) {
        size_t count = longest_waits(
            thread_recent_past_of(analysis_window(summary->analysis), *thread), waits);

        for (size_t i = 0; i < count; i++)
            if (waits[i].blocked_ns > longest.blocked_ns && waits[i].resource &&
                (is_peer(waits[i].resource) ||
                 starts_with(waits[i].resource, RESOURCE_PREFIX_UNIX)))
                longest = waits[i];
    }
    AUTO_FREE char *where = describe_wait(longest.syscall, longest.resource);

    warn(summary,
         "No training process descends from this command, which mostly waited%s%s. If a daemon "
         "starts the job, as with docker run, attach to the job: stallplane record --cgroup PATH, "
         "or --pid. --all lists the cgroups.",
         longest.resource ? " " : "", longest.resource ? where : "");
}

char *describe_steps_missed(const struct summary *summary)
{
    if (!summary->has_found_steps || summary->loops.count)
        return NULL;
    return format_string("none of the steps asked for was recorded: there are %" PRId64
                         " to %" PRId64 " (choose among them with --steps)",
                         summary->found.first, summary->found.last);
}

void warnings_gather(struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    AUTO_FREE char *missed = describe_steps_missed(summary);

    warn_of_recording(summary, recording);
    warn_of_pauses(summary, summary->model);
    warn_of_gpu(summary, &summary->model->gpu);
    warn_of_gpu_health(summary, summary->model);
    if (recording->settings.step_function && !missed)
        warn_of_step_function(summary, recording);
    if (missed) {
        warn(summary, "No steps are shown: %s.", missed);
    } else if (!summary->loops.count) {
        warn_of_no_steps(summary, recording);
        warn_if_job_ran_elsewhere(summary, recording);
    }
}

bool losses_matter(const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    uint64_t harmless_losses = loss_of(recording, "missed_switches") +
                               loss_of(recording, "missed_wakeups") +
                               loss_of(recording, "skipped_probe_runs");
    uint64_t switches = 0;

    vector_for_each (thread, &summary->model->threads.all)
        switches += (*thread)->switches;
    return recording_total_loss(recording) > harmless_losses ||
           harmless_losses > max_u64(switches / 100, 100);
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
