// SPDX-License-Identifier: BSD-2-Clause
#include "import/conversion.h"

#include "base/hash.h"
#include "formats/capture.h"
#include "import/transcript.h"

#define UNKNOWN_PID 1

/* A thread that the kernel's id is not known for keeps ours from one cycle to the next. */
struct given_id {
    int64_t key;
    uint32_t tid;
    UT_hash_handle hh;
};

static int compare_processes(const struct profile *a, const struct profile *b)
{
    return COMPARE(b->has_rank, a->has_rank) ?: COMPARE(a->rank, b->rank) ?: strcmp(a->host ?: "", b->host ?: "") ?: COMPARE(a->pid, b->pid);
}

static int compare_profiles(const void *left, const void *right)
{
    const struct profile *a = left, *b = right;

    return compare_processes(a, b) ?: COMPARE(a->period.start_ns, b->period.start_ns) ?: strcmp(a->path, b->path);
}

/* Cycles that follow each other may share a little: the work that the GPU had queued. */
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
            return error_new("%s and %s cover the same time, and do not name different "
                             "processes, so it would count twice (import them one at a time)",
                             a->path, b->path);
    }
    return NULL;
}

size_t profiles_of_first_process(const struct profile *profiles, size_t count)
{
    size_t same = 1;

    while (same < count && !compare_processes(profiles, &profiles[same]))
        same++;
    return same;
}

static void choose_tids(struct profile *profiles, size_t count, uint32_t pid)
{
    struct given_id *given = NULL;
    uint32_t last_tid = LARGEST_KERNEL_ID;

    for (struct profile *profile = profiles; profile < profiles + count; profile++) {
        const struct track *main_track = profile_main_track(profile);

        vector_for_each (track, &profile->tracks) {
            struct given_id *id = hash_ensure(given, track->id);

            if (!id->tid && profile->pid && track_has_kernel_id(track))
                id->tid = (uint32_t)track->id;
            track->tid = id->tid = id->tid ?: track == main_track ? pid : ++last_tid;
        }
    }
    hash_destroy(given, free);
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

    capture_add(writer, &(struct record){RECORD_START, start_ns, .start = start});
    if (first->has_rank)
        capture_add(writer,
                    &(struct record){RECORD_RANK, start_ns,
                                     .rank = {placement->pid, first->rank, first->world_size}});
}

struct error *profiles_convert(struct profile *profiles, size_t count,
                               struct capture_writer *writer)
{
    struct placement placement = {profiles->pid ?: UNKNOWN_PID, .bounds = {0, CAPTURE_MAX_TIME_NS}};
    uint64_t losses[IMPORT_LOSSES] = {0}, end_ns = 0;

    choose_tids(profiles, count, placement.pid);
    add_start(profiles, &placement, writer);
    for (struct profile *profile = profiles; profile < profiles + count; profile++) {
        struct error *error = transcribe(profile, &placement, writer);

        if (error)
            return error;
        for (size_t i = 0; i < IMPORT_LOSSES; i++)
            losses[i] += profile->losses[i];
        end_ns = max_u64(end_ns, profile->period.end_ns);
    }
    if (!placement.gpu_ops)
        capture_add(writer, &(struct record){RECORD_GPU_STATUS, end_ns,
                                             .gpu_status = {0, GPU_UNAVAILABLE,
                                                            "the imported file has no GPU work"}});
    add_import_losses(writer, end_ns, losses);
    capture_add(writer, &(struct record){RECORD_STOP, end_ns, .stop = {.job_ended = true}});
    return NULL;
}
