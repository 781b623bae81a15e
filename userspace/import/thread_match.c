// SPDX-License-Identifier: BSD-2-Clause
/* Matches tracks to threads: by id if possible, and otherwise by which thread was on a CPU. */
#include "import/thread_match.h"

#include "base/text.h"

#define SAMPLES_PER_TRACK 64              /* one for each bit of a uint64_t */
#define CLOCK_SLACK_NS (30 * MICROSECOND) /* for clock error, and the context switch itself */
/* To match a track, a thread must be running at this share of the track's samples. */
#define MIN_MATCH_PERCENT 75

/* Here a sample is not a stack, but the start time of one of a track's events. */
struct sample {
    uint64_t time_ns;
    uint32_t track;
    uint32_t bit; /* its bit in a sample_mask */
};

struct track_samples {
    uint64_t events_seen;
    uint32_t count;
};

/* Which samples of one track fall in times when one thread was running. */
struct match {
    uint64_t key; /* the track and the tid */
    uint64_t sample_mask;
    UT_hash_handle hh;
};

struct candidate {
    uint32_t key; /* tid */
    uint64_t running_ns;
    bool is_assigned;
    UT_hash_handle hh;
};

struct matcher {
    struct recording_info *recording;
    struct profile *profile;
    struct period period;
    struct track_samples *tracks;
    VECTOR(struct sample) samples; /* sorted by time */
    struct match *matches;
    struct candidate *candidates;
};

bool process_matches_profile(const struct recorded_process *process, const struct profile *profile)
{
    return process && process->key &&
           (!profile->pid || profile->pid == (process->inner_pid ?: process->key));
}

/* Picks up to SAMPLES_PER_TRACK events of each track, at equal strides. */
static void sample_event(void *context, const struct event *event)
{
    struct matcher *matcher = context;

    if (!is_on_host(event))
        return;
    struct track_samples *track = &matcher->tracks[event->host.track];
    uint64_t stride =
        (matcher->profile->tracks.items[event->host.track].events - 1) / SAMPLES_PER_TRACK + 1;

    if (track->events_seen++ % stride == 0 && matcher->period.start_ns <= event->period.start_ns &&
        event->period.start_ns <= matcher->period.end_ns)
        vector_push(&matcher->samples, (struct sample){.time_ns = event->period.start_ns,
                                                       .track = event->host.track,
                                                       .bit = track->count++});
}

/* Credits a thread with the samples that fall within one of its periods on a CPU. */
static void match_cycle(void *context, const struct record *record)
{
    struct matcher *matcher = context;
    const struct cycle_record *cycle = &record->cycle;

    if (record->kind != RECORD_CYCLE)
        return;
    uint64_t switch_out_ns = sub_sat(record->time_ns, cycle->runnable_ns + cycle->blocked_ns);
    struct period running = {.start_ns = sub_sat(switch_out_ns, cycle->running_ns + CLOCK_SLACK_NS),
                             .end_ns = switch_out_ns + CLOCK_SLACK_NS};

    if (!period_overlap(running, matcher->period))
        return;
    hash_ensure(matcher->candidates, cycle->tid)->running_ns +=
        period_overlap(running, matcher->period);
    for (size_t i = vector_partition(&matcher->samples, sample, sample->time_ns < running.start_ns);
         i < matcher->samples.count && matcher->samples.items[i].time_ns <= running.end_ns; i++) {
        const struct sample *sample = &matcher->samples.items[i];
        struct match *match = hash_ensure(matcher->matches, pair_key(sample->track, cycle->tid));

        match->sample_mask |= UINT64_C(1) << sample->bit;
    }
}

/*
 * Whether the track could be this thread. Some of TensorFlow's pools name their threads, and such
 * a thread's name is the first 15 bytes of its track's name.
 */
static bool names_are_compatible(const struct recorded_thread *thread, const struct track *track)
{
    bool has_pool_name = thread->name && starts_with(thread->name, "tf_");

    if (!track->is_pool_thread)
        return !has_pool_name;
    if (thread->key == thread->pid) /* the main thread is in no pool */
        return false;
    return !has_pool_name || starts_with(track->name ?: "", thread->name);
}

/*
 * Assigns and returns the unassigned thread that was running at the most sample times of this
 * track, or NULL if none reaches MIN_MATCH_PERCENT. Searches process `pid`, or if that is 0, every
 * process that matches the profile. A thread that is always running would match every track, so a
 * tie goes to the thread that ran less.
 */
static const struct recorded_thread *assign_best_thread(struct matcher *matcher,
                                                        const struct track *track, uint32_t pid)
{
    uint32_t index = (uint32_t)(track - matcher->profile->tracks.items);
    const struct recorded_thread *best_thread = NULL;
    struct candidate *best = NULL;
    int best_hits = 0;

    hash_for_each (candidate, matcher->candidates) {
        const struct match *match = hash_find(matcher->matches, pair_key(index, candidate->key));
        const struct recorded_thread *thread =
            hash_find(matcher->recording->threads, candidate->key);
        int hits = match ? __builtin_popcountll(match->sample_mask) : 0;

        if (!hits || (uint32_t)hits * 100 < matcher->tracks[index].count * MIN_MATCH_PERCENT ||
            candidate->is_assigned || !thread || !names_are_compatible(thread, track))
            continue;
        const struct recorded_process *process =
            hash_find(matcher->recording->processes, thread->pid);

        if (pid ? thread->pid != pid : !process_matches_profile(process, matcher->profile))
            continue;
        if (!best || hits > best_hits ||
            (hits == best_hits && candidate->running_ns < best->running_ns)) {
            best = candidate;
            best_thread = thread;
            best_hits = hits;
        }
    }
    if (best)
        best->is_assigned = true;
    return best_thread;
}

/* Returns 0 unless exactly one process has the profile's pid. */
static uint32_t find_unique_pid(const struct recording_info *recording,
                                const struct profile *profile)
{
    uint32_t pid = 0, count = 0;

    hash_for_each (process, recording->processes) {
        if (process_matches_profile(process, profile)) {
            pid = process->key;
            count++;
        }
    }
    return count == 1 && profile->pid ? pid : 0;
}

/* Assigns the tids that follow from the ids alone. Returns true if a track still needs one. */
static bool assign_kernel_tids(struct recording_info *recording, struct profile *profile,
                               uint32_t pid)
{
    bool has_unassigned = false;

    vector_for_each (track, &profile->tracks) {
        const struct recorded_thread *thread = hash_find(recording->threads, (uint32_t)track->id);

        if (pid && track->id == profile->pid)
            track->tid = pid;
        else if (pid && pid == profile->pid && track_has_kernel_id(track) &&
                 (!thread || thread->pid == pid))
            track->tid = (uint32_t)track->id;
        has_unassigned |= track->events && !track->tid;
    }
    return has_unassigned;
}

/* Assigns the remaining tids, starting with the main thread's. Returns the process's pid, or 0. */
static uint32_t match_by_running_times(struct matcher *matcher, uint32_t pid)
{
    struct recording_info *recording = matcher->recording;
    struct profile *profile = matcher->profile;
    struct track *main_track = profile_main_track(profile);

    if (main_track && !main_track->tid) {
        const struct recorded_thread *thread = assign_best_thread(matcher, main_track, pid);

        if (thread) {
            pid = thread->pid;
            main_track->tid = thread->key;
        } else {
            /* If few context switches were recorded, the best guess is the job's first process. */
            if (!pid && !recording->has_all_context_switches && !profile->pid)
                pid = recording->first_pid;
            main_track->tid = main_track->is_pool_thread ? 0 : pid;
        }
    }
    vector_for_each (track, &profile->tracks)
        if (track->tid)
            hash_ensure(matcher->candidates, track->tid)->is_assigned = true;
    vector_for_each (track, &profile->tracks) {
        if (!pid || track->tid || !track->events)
            continue;
        const struct recorded_thread *thread = assign_best_thread(matcher, track, pid);

        track->tid = thread ? thread->key : ++recording->max_tid;
    }
    return pid;
}

struct error *match_threads(struct recording_info *recording, struct profile *profile,
                            struct placement *placement)
{
    struct matcher matcher = {
        .recording = recording,
        .profile = profile,
        .period = period_in_capture(profile, placement),
    };

    placement->pid = find_unique_pid(recording, profile);
    if (!assign_kernel_tids(recording, profile, placement->pid))
        return NULL;
    matcher.tracks = allocate(profile->tracks.count, sizeof(*matcher.tracks));
    struct error *error =
        event_store_read(profile->store, profile->batches, profile->base_ns + placement->shift_ns,
                         sample_event, &matcher);

    if (!error)
        error = capture_read(recording->reader, match_cycle, &matcher);

    placement->pid = match_by_running_times(&matcher, placement->pid);
    free(matcher.tracks);
    vector_deinit(&matcher.samples);
    hash_destroy(matcher.matches, free);
    hash_destroy(matcher.candidates, free);
    return error;
}
