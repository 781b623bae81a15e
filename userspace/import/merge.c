// SPDX-License-Identifier: BSD-2-Clause
#include "import/merge.h"

#include <strings.h>

#include "base/units.h"
#include "import/thread_match.h"

#define USE_ALONE "to read it alone, use -o"
#define EARLIEST_REALTIME_NS (1000000000 * SECOND) /* in 2001 */

struct copy {
    const struct survey *survey;
    struct capture_writer *writer;
    bool takes_gpu; /* in any process */
};

bool is_of_same_host(const struct survey *survey, const struct profile *profile)
{
    if (!survey->host || !profile->host)
        return true;
    size_t length = strcspn(survey->host, "."); /* one may have the domain, and the other not */

    return length == strcspn(profile->host, ".") &&
           strncasecmp(survey->host, profile->host, length) == 0;
}

static struct error *check_origin(const struct survey *survey, const struct profile *profile)
{
    bool has_process = false, is_in_container = false;

    hash_for_each (process, survey->processes) {
        has_process |= may_be_profiled(process, profile);
        is_in_container |= may_be_profiled(process, profile) && process->inner_pid;
    }
    /* A container has a host name of its own. */
    if (!is_of_same_host(survey, profile) && !is_in_container)
        return error_new("it is from the host %s, but the recording is from %s (name that host's "
                         "recording; " USE_ALONE ")",
                         profile->host, survey->host);
    if (!has_process)
        return error_new("it is of process %u, which the recording does not have (name the "
                         "recording of that job; " USE_ALONE ")",
                         profile->pid);
    return NULL;
}

static struct error *place_in_time(const struct survey *survey, const struct profile *profile,
                                   struct placement *placement)
{
    if (survey->is_import)
        return error_new("the run is itself an import (give all the files to one import with -o)");
    if (!survey->clock_pairs.count)
        return error_new("the recording has no reading of the wall clock (record again; " USE_ALONE
                         ")");
    if (profile->period.start_ns < EARLIEST_REALTIME_NS)
        return error_new("it does not say at what time of day it began (" USE_ALONE ")");

    /* The recording's start stays its first record, and its stop its last. */
    placement->bounds =
        (struct period){survey->period.start_ns + 1, sub_sat(survey->period.end_ns, 1)};
    placement->shift_ns = survey_shift_ns(survey, profile->period.start_ns);
    if (period_length(placed_period(profile, placement)))
        return NULL;
    uint64_t before_ns =
        sub_sat(survey->period.start_ns - placement->shift_ns, profile->period.end_ns);
    uint64_t after_ns =
        sub_sat(profile->period.start_ns, survey->period.end_ns - placement->shift_ns);

    return error_new("it %s %s %s (profile the job while stallplane records it; " USE_ALONE ")",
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

struct error *merge_place(struct survey *survey, struct profile *profile,
                          struct placement *placement)
{
    *placement = (struct placement){0};
    vector_for_each (track, &profile->tracks)
        track->tid = 0;
    struct error *error = (is_of_same_host(survey, profile) ? NULL : check_origin(survey, profile))
                              ?: place_in_time(survey, profile, placement)
                              ?: check_origin(survey, profile)
                              ?: match_threads(survey, profile, placement);
    if (error)
        return error;
    if (!placement->pid)
        return error_new("no thread of the recording was running when its events began, so it is "
                         "of another job (name the recording of that job; " USE_ALONE ")");

    const struct surveyed_process *process = hash_ensure(survey->processes, placement->pid);
    struct period period = placed_period(profile, placement);

    if (overlap_with(&process->merged, period) > period_length(period) / 2)
        return error_new("the run already has a profile of that process and time (name the "
                         "session that was recorded, and not the one that import made of it)");
    placement->has_own_steps = overlap_with(&process->steps, period);
    placement->own_gpu = process->gpu;
    return NULL;
}

static PRINTF_LIKE(3, 4) void add_notice(struct capture_writer *writer, uint64_t time_ns,
                                         const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    capture_add(writer, &(struct record){RECORD_NOTICE, time_ns, .notice = {text}});
}

struct error *merge_add_profile(struct survey *survey, struct profile *profile,
                                struct placement *placement, struct capture_writer *writer)
{
    struct surveyed_process *process = hash_ensure(survey->processes, placement->pid);
    uint64_t start_ns = placed_period(profile, placement).start_ns;
    struct error *error = transcribe(profile, placement, writer);

    for (size_t i = 0; i < IMPORT_LOSSES; i++)
        survey->losses[i] += profile->losses[i];
    if (profile->has_rank && !process->has_rank)
        capture_add(writer,
                    &(struct record){RECORD_RANK, start_ns,
                                     .rank = {placement->pid, profile->rank, profile->world_size}});
    if (placement->outside_events)
        add_notice(writer, start_ns,
                   "Events of %s that reach outside the recording, and were left out: %s.",
                   basename(profile->path), format_count(placement->outside_events).text);
    if (placement->gpu_ops)
        add_notice(writer, start_ns,
                   "Where we could not trace process %u's GPU work, it comes from %s, and only for "
                   "the time that was profiled.",
                   placement->pid, profile->profiler);
    process->has_rank |= profile->has_rank;
    if (placement->gpu_ops)
        process->filled_until_ns = placed_period(profile, placement).end_ns;
    return error;
}

/* That our own tracing failed must not void what a profile has filled in. */
static void copy_gpu_status(const struct copy *copy, struct record record)
{
    struct gpu_status_record *status = &record.gpu_status;
    const struct surveyed_process *process = hash_find(copy->survey->processes, status->pid);
    size_t begun = vector_partition(&process->gpu, own, own->start_ns <= record.time_ns);
    const struct period *own = begun ? &process->gpu.items[begun - 1] : NULL;
    bool is_filled =
        status->pid ? process->filled_until_ns > (own ? own->start_ns : 0) : copy->takes_gpu;

    if (is_filled && status->state != GPU_TRACING) {
        if (status->state != GPU_FINISHED && status->detail)
            add_notice(copy->writer, record.time_ns, "Our own tracing of the GPU failed: %s.",
                       status->detail);
        if (!own || status->state == GPU_UNAVAILABLE)
            return;
        /* The end of ours may have been noticed only after the profile began, or not at all. */
        record.time_ns = min_u64(record.time_ns, own->end_ns - 1);
        if (!status->detail)
            status->state = GPU_CUT_SHORT;
    }
    capture_add(copy->writer, &record);
}

static void copy_record(void *context, const struct record *record)
{
    const struct copy *copy = context;

    if (record->kind == RECORD_GPU_STATUS)
        copy_gpu_status(copy, *record);
    else if (record->kind != RECORD_LOSS ||
             import_loss_named(record->loss.counter) == IMPORT_LOSSES)
        capture_add(copy->writer, record);
}

struct error *merge_add_recording(const struct survey *survey, struct capture_writer *writer)
{
    struct copy copy = {survey, writer};

    hash_for_each (process, survey->processes)
        copy.takes_gpu |= process->filled_until_ns > 0;
    add_import_losses(writer, survey->period.end_ns, survey->losses);
    return capture_read(survey->reader, copy_record, &copy);
}
