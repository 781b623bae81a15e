// SPDX-License-Identifier: BSD-2-Clause
#include "import/thread_match.h"

#include "base/text.h"

#define SAMPLES 64                        /* of each track: a bit for each */
#define CLOCK_SLACK_NS (30 * MICROSECOND) /* and the switch itself takes a few */
#define LEAST_FIT_PERCENT 75

/* When an event began. */
struct sample {
    uint64_t time_ns;
    uint32_t track;
    uint32_t bit;
};

struct track_samples {
    uint64_t events_seen;
    uint32_t count;
};

/* The samples of one track at which one thread was running. */
struct fit {
    uint64_t key; /* the track and the tid */
    uint64_t bits;
    UT_hash_handle hh;
};

struct candidate {
    uint32_t key; /* tid */
    uint64_t running_ns;
    bool is_taken;
    UT_hash_handle hh;
};

struct matcher {
    struct survey *survey;
    struct profile *profile;
    struct period period;
    struct track_samples *tracks;
    VECTOR(struct sample) samples; /* in order */
    struct fit *fits;
    struct candidate *candidates;
};

bool may_be_profiled(const struct surveyed_process *process, const struct profile *profile)
{
    return process && process->key &&
           (!profile->pid || profile->pid == (process->inner_pid ?: process->key));
}

static void take_sample(void *context, const struct event *event)
{
    struct matcher *matcher = context;

    if (!is_on_host(event))
        return;
    struct track_samples *track = &matcher->tracks[event->host.track];
    uint64_t stride = (matcher->profile->tracks.items[event->host.track].events - 1) / SAMPLES + 1;

    if (track->events_seen++ % stride == 0 && matcher->period.start_ns <= event->period.start_ns &&
        event->period.start_ns <= matcher->period.end_ns)
        vector_push(&matcher->samples,
                    (struct sample){event->period.start_ns, event->host.track, track->count++});
}

static void note_running(void *context, const struct record *record)
{
    struct matcher *matcher = context;
    const struct cycle_record *cycle = &record->cycle;

    if (record->kind != RECORD_CYCLE)
        return;
    uint64_t out_ns = sub_sat(record->time_ns, cycle->runnable_ns + cycle->blocked_ns);
    struct period running = {sub_sat(out_ns, cycle->running_ns + CLOCK_SLACK_NS),
                             out_ns + CLOCK_SLACK_NS};

    if (!period_overlap(running, matcher->period))
        return;
    hash_ensure(matcher->candidates, cycle->tid)->running_ns +=
        period_overlap(running, matcher->period);
    for (size_t i = vector_partition(&matcher->samples, sample, sample->time_ns < running.start_ns);
         i < matcher->samples.count && matcher->samples.items[i].time_ns <= running.end_ns; i++) {
        const struct sample *sample = &matcher->samples.items[i];

        hash_ensure(matcher->fits, pair_key(sample->track, cycle->tid))->bits |= UINT64_C(1)
                                                                                 << sample->bit;
    }
}

/* Some of a framework's pools give the kernel the first 15 bytes of their names. */
static bool could_be(const struct surveyed_thread *thread, const struct track *track)
{
    bool has_pool_name = thread->name && starts_with(thread->name, "tf_");

    return track->is_of_pool ? thread->key != thread->pid &&
                                   (!has_pool_name || starts_with(track->name ?: "", thread->name))
                             : !has_pool_name;
}

/*
 * Of `pid`, or of any process that may be the profile's. A thread that always runs fits every
 * track, so of two that fit as well, the one that ran less is the likelier.
 */
static const struct surveyed_thread *take_best(struct matcher *matcher, const struct track *track,
                                               uint32_t pid)
{
    uint32_t index = (uint32_t)(track - matcher->profile->tracks.items);
    const struct surveyed_thread *best_thread = NULL;
    struct candidate *best = NULL;
    int best_hits = 0;

    hash_for_each (candidate, matcher->candidates) {
        const struct fit *fit = hash_find(matcher->fits, pair_key(index, candidate->key));
        const struct surveyed_thread *thread = hash_find(matcher->survey->threads, candidate->key);
        int hits = fit ? __builtin_popcountll(fit->bits) : 0;

        if (!hits || (uint32_t)hits * 100 < matcher->tracks[index].count * LEAST_FIT_PERCENT ||
            candidate->is_taken || !thread || !could_be(thread, track))
            continue;
        const struct surveyed_process *process = hash_find(matcher->survey->processes, thread->pid);

        if (pid ? thread->pid != pid : !may_be_profiled(process, matcher->profile))
            continue;
        if (!best ||
            (COMPARE(hits, best_hits) ?: COMPARE(best->running_ns, candidate->running_ns)) > 0) {
            best = candidate;
            best_thread = thread;
            best_hits = hits;
        }
    }
    if (best)
        best->is_taken = true;
    return best_thread;
}

/* 0 unless just one process has the profile's id. */
static uint32_t pid_by_id(const struct survey *survey, const struct profile *profile)
{
    uint32_t pid = 0, count = 0;

    hash_for_each (process, survey->processes) {
        if (may_be_profiled(process, profile)) {
            pid = process->key;
            count++;
        }
    }
    return count == 1 && profile->pid ? pid : 0;
}

/* Returns whether any track is left without one. */
static bool take_kernel_ids(struct survey *survey, struct profile *profile, uint32_t pid)
{
    bool is_any_left = false;

    vector_for_each (track, &profile->tracks) {
        const struct surveyed_thread *thread = hash_find(survey->threads, (uint32_t)track->id);

        if (pid && track->id == profile->pid)
            track->tid = pid;
        else if (pid && pid == profile->pid && track_has_kernel_id(track) &&
                 (!thread || thread->pid == pid))
            track->tid = (uint32_t)track->id;
        is_any_left |= track->events && !track->tid;
    }
    return is_any_left;
}

static uint32_t match_by_running(struct matcher *matcher, uint32_t pid)
{
    struct survey *survey = matcher->survey;
    struct profile *profile = matcher->profile;
    struct track *main_track = profile_main_track(profile);

    if (main_track && !main_track->tid) {
        const struct surveyed_thread *thread = take_best(matcher, main_track, pid);

        /* With few switches on record, the command that was started is the best guess. */
        pid = thread ? thread->pid : pid ?: survey->has_every_switch || profile->pid ? 0 : survey->first_pid;
        main_track->tid = thread ? thread->key : main_track->is_of_pool ? 0 : pid;
    }
    vector_for_each (track, &profile->tracks)
        if (track->tid)
            hash_ensure(matcher->candidates, track->tid)->is_taken = true;
    vector_for_each (track, &profile->tracks) {
        if (!pid || track->tid || !track->events)
            continue;
        const struct surveyed_thread *thread = take_best(matcher, track, pid);

        track->tid = thread ? thread->key : ++survey->last_tid;
    }
    return pid;
}

struct error *match_threads(struct survey *survey, struct profile *profile,
                            struct placement *placement)
{
    struct matcher matcher = {survey, profile, placed_period(profile, placement)};

    placement->pid = pid_by_id(survey, profile);
    if (!take_kernel_ids(survey, profile, placement->pid))
        return NULL;
    matcher.tracks = allocate(profile->tracks.count, sizeof(*matcher.tracks));
    struct error *error =
        event_store_replay(profile->store, profile->runs, profile->base_ns + placement->shift_ns,
                           take_sample, &matcher)
            ?: capture_read(survey->reader, note_running, &matcher);

    placement->pid = match_by_running(&matcher, placement->pid);
    free(matcher.tracks);
    vector_deinit(&matcher.samples);
    hash_destroy(matcher.fits, free);
    hash_destroy(matcher.candidates, free);
    return error;
}
