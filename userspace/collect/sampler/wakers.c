// SPDX-License-Identifier: BSD-2-Clause
/*
 * Several threads may qualify: all of a loader's workers run all the time, and all have the queue's
 * pipe. The best is the one whose activity has most often coincided with the ends of this thread's
 * waits, such as the thread in each worker that runs only to deliver a batch.
 *
 * Such a thread only passes a result on, and its own wait is too short to be sampled. So the waker
 * that is recorded is the thread in the same process that was doing the work.
 */
#include "collect/sampler/wakers.h"

#include <inttypes.h>

#include "collect/sampler/wait_reasons.h"

#define MAX_TALLIES 128
#define MIN_BUSY_DIVISOR 4
#define SIBLING_WEIGHT 0.25
#define CHANNELS_MAX_AGE_NS SECOND
/* A wait that includes a network socket is the peer's, unless a thread scores at least this. */
#define MIN_SCORE_BESIDE_PEER 0.5

static bool has_channel(const struct sampled_process *process, const struct sampled_wait *wait)
{
    for (const uint64_t *inode = wait->channels; inode < wait->channels + wait->channel_count;
         inode++) {
        size_t index = vector_partition(&process->channels, known, *known < *inode);

        if (index < process->channels.count && process->channels.items[index] == *inode)
            return true;
    }
    return false;
}

static bool may_have_channel(struct sampled_process *process, const struct sampled_thread *waiter,
                             struct time_budget *budget)
{
    const struct sampled_wait *wait = &waiter->wait;
    uint64_t now_ns = process->job->sweep_ns;

    if (!wait->channel_count || has_channel(process, wait))
        return true;
    if (process->channels_ns + CHANNELS_MAX_AGE_NS < now_ns &&
        !process->threads.items[0]->has_exited && budget_allows(budget, now_ns)) {
        uint64_t began_ns = budget_clock_ns();

        list_channels(process);
        budget_charge(budget, began_ns);
        /* Closing the pipe, as an exiting helper does, also ends the wait. */
        if (process->channels.count)
            return has_channel(process, wait);
        process->channels_ns = 0;
    }
    /* A child inherits its parent's pipes, so assume that it has one that could not be listed. */
    return !process->channels_ns && process->parent_pid == waiter->process->key;
}

static bool can_end_wait(const struct sampled_thread *thread, const struct sampled_thread *waiter,
                         struct time_budget *budget)
{
    struct sampled_process *process = thread->process;

    switch (waiter->wait.ender) {
    case ENDED_BY_SIBLING:
        return process == waiter->process;
    case ENDED_BY_CHILD:
        return process->parent_pid == waiter->process->key;
    case ENDED_BY_CHANNEL:
        /* A process's threads rarely use a pipe to talk to each other, except in event loops. */
        if (process == waiter->process && !waiter->wait.has_several_fds)
            return HASH_COUNT(process->job->processes) == 1;
        return may_have_channel(process, waiter, budget);
    case ENDED_BY_ANY_THREAD:
        return true;
    default:
        return false;
    }
}

static struct waker_tally *tally_of(struct sampled_thread *waiter, uint32_t tid)
{
    struct waker_tally *oldest = waiter->tallies.items;

    vector_for_each (tally, &waiter->tallies) {
        if (tally->tid == tid)
            return tally;
        if (tally->last_wake < oldest->last_wake)
            oldest = tally;
    }
    if (waiter->tallies.count < MAX_TALLIES)
        oldest = vector_append(&waiter->tallies);
    *oldest = (struct waker_tally){.tid = tid, .first_wake = waiter->wakes};
    return oldest;
}

/*
 * Counts this coincidence, and returns a score from 0 to 1. It is the share of the waiter's wakes
 * at which the thread was active, times the share of the thread's activity that came at a wake.
 */
static double count_and_score(struct sampled_thread *waiter, const struct sampled_thread *thread)
{
    struct waker_tally *tally = tally_of(waiter, thread->key);
    /* Forked workers hold each other's pipes, but mostly talk to their parent. */
    bool is_sibling = thread->process != waiter->process &&
                      thread->process->parent_pid == waiter->process->parent_pid;

    tally->together++;
    tally->last_wake = waiter->wakes;
    return (is_sibling ? SIBLING_WEIGHT : 1.0) * tally->together /
           (waiter->wakes - tally->first_wake + 1) * tally->together /
           (double)(max_u64(thread->active_sweeps, tally->together) + 1);
}

/* Whether the thread wanted a CPU for a good part of the time between its last two readings. */
static bool ran_much(const struct sampled_thread *thread)
{
    uint64_t busy_ns = thread->counters.run_ns + thread->counters.queued_ns -
                       thread->before.run_ns - thread->before.queued_ns;

    return MIN_BUSY_DIVISOR * busy_ns >= sub_sat(thread->active_ns, thread->before_ns);
}

/* A higher rank is more likely to be where the awaited work was done. */
static int rank_as_producer(const struct sampled_thread *thread,
                            const struct sampled_thread *waiter)
{
    bool is_elsewhere = thread->process != waiter->process;
    uint64_t midway_ns = waiter->wait.seen_ns + sub_sat(waiter->read_ns, waiter->wait.seen_ns) / 2;

    /* A thread that began late in the wait, as a queue's feeder does, did little of the work. */
    if (!is_main_thread(thread) && thread->born_ns > midway_ns)
        return -1;
    /* In a worker or a helper, the main thread does the work or waits for it. */
    if (is_elsewhere && is_main_thread(thread) && thread->was_working)
        return 3;
    if (ran_much(thread) || (thread->was_blocked && thread->was_working))
        return 2;
    return thread->was_working ||
           (thread->was_relaying && (!is_elsewhere || is_main_thread(thread)));
}

struct choice {
    const struct sampled_thread *thread;
    double score;
    int rank;
};

typedef VECTOR(struct choice) choice_list;

static void list_choices(struct sampled_thread *waiter, struct time_budget *budget,
                         choice_list *choices)
{
    const struct sampled_job *job = waiter->process->job;
    /* A wake shows only when the thread gets a CPU, which may be several sweeps later. */
    uint64_t since_ns =
        sub_sat(waiter->before_ns, waiter->counters.queued_ns - waiter->before.queued_ns);
    bool is_sibling_only = waiter->wait.ender == ENDED_BY_SIBLING;

    for (const struct sampled_process *process = is_sibling_only ? waiter->process : job->processes;
         process; process = is_sibling_only ? NULL : process->hh.next) {
        vector_for_each (each, &process->threads) {
            const struct sampled_thread *thread = *each;

            if (choices->count < MAX_TALLIES && thread != waiter &&
                thread->active_ns > since_ns + MILLISECOND && can_end_wait(thread, waiter, budget))
                vector_push(choices, (struct choice){.thread = thread,
                                                     .score = count_and_score(waiter, thread),
                                                     .rank = rank_as_producer(thread, waiter)});
        }
    }
}

static bool is_better_producer(const struct choice *a, const struct choice *b)
{
    return a->rank != b->rank ? a->rank > b->rank : a->score > b->score;
}

void infer_waker(struct sampled_thread *waiter, struct time_budget *budget)
{
    struct sampled_wait *wait = &waiter->wait;
    const struct choice *signaller = NULL, *producer = NULL;
    choice_list choices = {0};

    wait->has_timed_out = wait->deadline_ns && wait->deadline_ns <= waiter->read_ns;
    if (wait->has_timed_out || wait->ender == ENDED_OUTSIDE || wait->waker_tid)
        return;
    waiter->wakes++;
    list_choices(waiter, budget, &choices);
    vector_for_each (choice, &choices)
        if (!signaller || choice->score > signaller->score)
            signaller = choice;
    vector_for_each (choice, &choices)
        if (choice->thread->process == signaller->thread->process &&
            (!producer || is_better_producer(choice, producer)))
            producer = choice;
    if (producer && wait->has_peer && signaller->score < MIN_SCORE_BESIDE_PEER)
        producer = NULL;
    if (producer && wait->has_peer)
        free(take(wait->resource));
    if (producer && wait->is_on_unix_socket)
        wait->resource =
            format_string(RESOURCE_PREFIX_UNIX "%" PRIu32 "]", producer->thread->process->key);
    wait->waker_tid = producer ? producer->thread->key : 0;
    vector_deinit(&choices);
}
