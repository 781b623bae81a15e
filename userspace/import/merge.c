// SPDX-License-Identifier: BSD-2-Clause
/* Checks that a profile belongs to a recording, and writes the two into one capture. */
#include "import/merge.h"

#include <strings.h>

#include "base/units.h"
#include "import/thread_match.h"

#define IMPORT_ALONE_HINT "to import it without a recording, use -o"
/* A profile that starts before this is not using the wall clock. */
#define EARLIEST_REALTIME_NS (1000000000 * SECOND) /* in 2001 */

struct copy_context {
    const struct recording_info *recording;
    struct capture_writer *writer;
    bool has_imported_gpu; /* a profile gave GPU work for at least one process */
};

bool is_from_same_host(const struct recording_info *recording, const struct profile *profile)
{
    if (!recording->host || !profile->host)
        return true;
    /* Ignore the domain, which may be in only one of the names. */
    size_t length = strcspn(recording->host, ".");

    return length == strcspn(profile->host, ".") &&
           strncasecmp(recording->host, profile->host, length) == 0;
}

static struct error *check_host_and_process(const struct recording_info *recording,
                                            const struct profile *profile)
{
    bool has_process = false, is_in_container = false;

    hash_for_each (process, recording->processes) {
        has_process |= process_matches_profile(process, profile);
        is_in_container |= process_matches_profile(process, profile) && process->inner_pid;
    }
    /* A container has its own host name, so a different name proves nothing there. */
    if (!is_from_same_host(recording, profile) && !is_in_container)
        return error_new("it is from the host %s, but the recording is from %s (name that host's "
                         "recording; " IMPORT_ALONE_HINT ")",
                         profile->host, recording->host);
    if (!has_process)
        return error_new("it is from process %u, which the recording does not have (name the "
                         "recording of that job; " IMPORT_ALONE_HINT ")",
                         profile->pid);
    return NULL;
}

static struct error *align_clock(const struct recording_info *recording,
                                 const struct profile *profile, struct placement *placement)
{
    if (recording->is_import)
        return error_new("the run is itself an import (give all the files to one import with -o)");
    if (!recording->clock_pairs.count)
        return error_new(
            "the recording has no reading of the wall clock (record again; " IMPORT_ALONE_HINT ")");
    if (profile->period.start_ns < EARLIEST_REALTIME_NS)
        return error_new("it does not say at what time of day it began (" IMPORT_ALONE_HINT ")");

    /* The recording's start must remain the first record, and its stop the last. */
    placement->bounds = (struct period){.start_ns = recording->period.start_ns + 1,
                                        .end_ns = sub_sat(recording->period.end_ns, 1)};
    placement->shift_ns = recording_clock_shift_ns(recording, profile->period.start_ns);
    if (period_length(period_in_capture(profile, placement)))
        return NULL;
    uint64_t before_ns =
        sub_sat(recording->period.start_ns - placement->shift_ns, profile->period.end_ns);
    uint64_t after_ns =
        sub_sat(profile->period.start_ns, recording->period.end_ns - placement->shift_ns);

    return error_new("it %s %s %s (profile the job while stallplane records it; " IMPORT_ALONE_HINT
                     ")",
                     before_ns ? "ends" : "begins", format_duration(before_ns ?: after_ns).text,
                     before_ns ? "before the recording begins" : "after the recording ends");
}

static uint64_t overlap_with(const period_list *list, struct period period)
{
    uint64_t overlap_ns = 0;

    vector_for_each (other, list)
        overlap_ns += period_overlap(*other, period);
    return overlap_ns;
}

struct error *merge_align_profile(struct recording_info *recording, struct profile *profile,
                                  struct placement *placement)
{
    *placement = (struct placement){0};
    vector_for_each (track, &profile->tracks)
        track->tid = 0;
    struct error *error = NULL;

    /* Report the most basic mismatch first: the host, then the time, then the process. */
    if (!is_from_same_host(recording, profile))
        error = check_host_and_process(recording, profile);
    if (error)
        return error;
    error = align_clock(recording, profile, placement);
    if (error)
        return error;
    error = check_host_and_process(recording, profile);
    if (error)
        return error;
    error = match_threads(recording, profile, placement);
    if (error)
        return error;
    if (!placement->pid)
        return error_new("no thread of the recording was running when its events began, so it is "
                         "from another job (name the recording of that job; " IMPORT_ALONE_HINT
                         ")");

    const struct recorded_process *process = hash_ensure(recording->processes, placement->pid);
    struct period period = period_in_capture(profile, placement);

    if (overlap_with(&process->imported_ops, period) > period_length(period) / 2)
        return error_new("the run already has a profile of that process and time (name the "
                         "session that was recorded, not the one that an earlier import created)");
    placement->has_recorded_steps = overlap_with(&process->steps, period) > 0;
    placement->recorded_gpu = process->gpu;
    return NULL;
}

static PRINTF_LIKE(3, 4) void add_notice(struct capture_writer *writer, uint64_t time_ns,
                                         const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    capture_add(writer, &(struct record){
                            .kind = RECORD_NOTICE, .time_ns = time_ns, .notice = {.text = text}});
}

struct error *merge_add_profile(struct recording_info *recording, struct profile *profile,
                                struct placement *placement, struct capture_writer *writer)
{
    struct recorded_process *process = hash_ensure(recording->processes, placement->pid);
    uint64_t start_ns = period_in_capture(profile, placement).start_ns;
    struct error *error = write_profile_events(profile, placement, writer);

    for (size_t i = 0; i < IMPORT_LOSSES; i++)
        recording->losses[i] += profile->losses[i];
    if (profile->has_rank && !process->has_rank)
        write_profile_rank(profile, placement->pid, start_ns, writer);
    if (placement->outside_events)
        add_notice(writer, start_ns,
                   "Events of %s that reach outside the recording, and were left out: %s.",
                   basename(profile->path), format_count(placement->outside_events).text);
    if (placement->gpu_ops)
        add_notice(writer, start_ns,
                   "The GPU work of process %u comes from %s where stallplane could not trace it, "
                   "and covers only the time that was profiled.",
                   placement->pid, profile->profiler);
    process->has_rank |= profile->has_rank;
    if (placement->gpu_ops)
        process->imported_gpu_end_ns = period_in_capture(profile, placement).end_ns;
    return error;
}

/*
 * Copies a GPU status record. If it says that our own tracing failed or ended, it may be dropped or
 * moved earlier, so that it does not invalidate the GPU work from a profile.
 */
static void copy_gpu_status(const struct copy_context *copy_context, struct record record)
{
    struct gpu_status_record *status = &record.gpu_status;
    const struct recorded_process *process =
        hash_find(copy_context->recording->processes, status->pid);
    size_t started_count =
        vector_partition(&process->gpu, recorded, recorded->start_ns <= record.time_ns);
    const struct period *recorded = started_count ? &process->gpu.items[started_count - 1] : NULL;
    uint64_t recorded_start_ns = recorded ? recorded->start_ns : 0;
    /* A status with no pid applies to all processes. */
    bool is_superseded = status->pid ? process->imported_gpu_end_ns > recorded_start_ns
                                     : copy_context->has_imported_gpu;

    if (is_superseded && status->state != GPU_TRACING) {
        if (status->state != GPU_FINISHED && status->detail)
            add_notice(copy_context->writer, record.time_ns,
                       "Our own tracing of the GPU failed: %s.", status->detail);
        if (!recorded || status->state == GPU_UNAVAILABLE)
            return;
        /* The end of our tracing may have been recorded after the profile began, or never. */
        record.time_ns = min_u64(record.time_ns, recorded->end_ns - 1);
        if (!status->detail)
            status->state = GPU_CUT_SHORT;
    }
    capture_add(copy_context->writer, &record);
}

/* Skips the loss counters of an earlier import: merge_add_recording writes new totals. */
static void copy_record(void *context, const struct record *record)
{
    const struct copy_context *copy_context = context;

    if (record->kind == RECORD_GPU_STATUS)
        copy_gpu_status(copy_context, *record);
    else if (record->kind != RECORD_LOSS ||
             import_loss_from_name(record->loss.counter) == IMPORT_LOSSES)
        capture_add(copy_context->writer, record);
}

struct error *merge_add_recording(const struct recording_info *recording,
                                  struct capture_writer *writer)
{
    struct copy_context copy_context = {.recording = recording, .writer = writer};

    hash_for_each (process, recording->processes)
        copy_context.has_imported_gpu |= process->imported_gpu_end_ns > 0;
    write_import_losses(writer, recording->period.end_ns, recording->losses);
    return capture_read(recording->reader, copy_record, &copy_context);
}
