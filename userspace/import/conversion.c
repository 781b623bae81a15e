// SPDX-License-Identifier: BSD-2-Clause
/* Groups profiles by process, and writes a capture for one process. */
#include "import/conversion.h"

#include "base/hash.h"
#include "formats/capture.h"
#include "import/event_writer.h"

#define UNKNOWN_PID 1 /* stands in for the pid if the profile has none */

/* Maps a track's id to its tid in the capture, so that a thread keeps its tid across profiles. */
struct assigned_tid {
    int64_t key;
    uint32_t tid;
    UT_hash_handle hh;
};

static int compare_processes(const struct profile *a, const struct profile *b)
{
    if (a->has_rank != b->has_rank)
        return a->has_rank ? -1 : 1;
    if (a->rank != b->rank)
        return COMPARE(a->rank, b->rank);
    int host_order = strcmp(a->host ?: "", b->host ?: "");

    return host_order ? host_order : COMPARE(a->pid, b->pid);
}

static int compare_profiles(const void *left, const void *right)
{
    const struct profile *a = left, *b = right;
    int process_order = compare_processes(a, b);

    if (process_order)
        return process_order;
    if (a->period.start_ns != b->period.start_ns)
        return COMPARE(a->period.start_ns, b->period.start_ns);
    return strcmp(a->path, b->path);
}

/* Consecutive profiles may overlap a little, because the GPU finishes its queued work late. */
static bool cover_same_time(const struct profile *a, const struct profile *b)
{
    uint64_t shorter_ns = min_u64(period_length(a->period), period_length(b->period));

    return a->period.start_ns == b->period.start_ns ||
           period_overlap(a->period, b->period) > shorter_ns / 2;
}

struct error *profiles_sort(struct profile *profiles, size_t count)
{
    qsort(profiles, count, sizeof(*profiles), compare_profiles);
    for (size_t i = 1; i < count; i++) {
        const struct profile *a = &profiles[i - 1], *b = &profiles[i];

        if (!compare_processes(a, b) && cover_same_time(a, b))
            return error_new("%s and %s cover the same time and seem to come from the same "
                             "process, so that time would count twice (import them one at a time)",
                             a->path, b->path);
    }
    return NULL;
}

size_t profiles_count_first_process(const struct profile *profiles, size_t count)
{
    size_t same = 1;

    while (same < count && !compare_processes(profiles, &profiles[same]))
        same++;
    return same;
}

/*
 * A track keeps its kernel tid if that is known. Otherwise the main track gets the pid, and each
 * other track gets a number above MAX_KERNEL_TID, which no real thread can have.
 */
static void assign_tids(struct profile *profiles, size_t count, uint32_t pid)
{
    struct assigned_tid *assigned = NULL;
    uint32_t last_invented_tid = MAX_KERNEL_TID;

    for (struct profile *profile = profiles; profile < profiles + count; profile++) {
        const struct track *main_track = profile_main_track(profile);

        vector_for_each (track, &profile->tracks) {
            struct assigned_tid *entry = hash_ensure(assigned, track->id);

            if (!entry->tid && profile->pid && track_has_kernel_id(track))
                entry->tid = (uint32_t)track->id;
            if (!entry->tid)
                entry->tid = track == main_track ? pid : ++last_invented_tid;
            track->tid = entry->tid;
        }
    }
    hash_destroy(assigned, free);
}

static void add_start(const struct profile *first, const struct placement *placement,
                      struct capture_writer *writer)
{
    uint64_t start_ns = first->period.start_ns;
    AUTO_FREE char *reason = format_string("it was imported from %s", first->profiler);
    struct start_record start = {
        .level = LEVEL_NORMAL,
        .pid = placement->pid,
        .realtime_ns = start_ns,
        .host = first->host,
        .title = basename(first->path),
        .version = STALLPLANE_VERSION,
        .no_probes_reason = reason,
        .imported_from = first->profiler,
    };

    capture_add(writer,
                &(struct record){.kind = RECORD_START, .time_ns = start_ns, .start = start});
    if (first->has_rank)
        write_profile_rank(first, placement->pid, start_ns, writer);
}

struct error *profiles_convert(struct profile *profiles, size_t count,
                               struct capture_writer *writer)
{
    struct placement placement = {
        .pid = profiles->pid ?: UNKNOWN_PID,
        .bounds = {.start_ns = 0, .end_ns = CAPTURE_MAX_TIME_NS},
    };
    uint64_t losses[IMPORT_LOSSES] = {0}, end_ns = 0;

    assign_tids(profiles, count, placement.pid);
    add_start(profiles, &placement, writer);
    for (struct profile *profile = profiles; profile < profiles + count; profile++) {
        struct error *error = write_profile_events(profile, &placement, writer);

        if (error)
            return error;
        for (size_t i = 0; i < IMPORT_LOSSES; i++)
            losses[i] += profile->losses[i];
        end_ns = max_u64(end_ns, profile->period.end_ns);
    }
    if (!placement.gpu_ops)
        write_gpu_status(writer, end_ns,
                         (struct gpu_status_record){.state = GPU_UNAVAILABLE,
                                                    .detail = "the imported file has no GPU work"});
    write_import_losses(writer, end_ns, losses);
    capture_add(writer, &(struct record){
                            .kind = RECORD_STOP, .time_ns = end_ns, .stop = {.job_ended = true}});
    return NULL;
}
