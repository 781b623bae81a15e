// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/ranks/stragglers.h"

#include "analyze/window/history.h"

/* Ranks that share CPUs delay each other at random, so it takes more to blame them all in turn. */
#define UNEVEN_PERCENT 35
#define UNEVEN_LEAST_DELAY_NS (10 * MILLISECOND) /* in a mean step */

/* A rank, at one of its steps. */
struct position {
    struct rank_loop *loop;
    struct rank_step *step;
};

/* NULL if the step just before was not recorded. */
static const struct rank_step *step_before(struct position at)
{
    return at.step > at.loop->steps.items && at.step[-1].number == at.step->number - 1 ? at.step - 1
                                                                                       : NULL;
}

/*
 * A rank that has less compute to hide a transfer behind sees more of it, yet waits for nobody. So
 * on a GPU its kernels must have run longer too. The host may have launched them a step earlier.
 */
static uint64_t excess_wait_ns(struct position waiter, struct position straggler)
{
    const struct rank_step *ours = step_before(waiter), *theirs = step_before(straggler);
    uint64_t wait_ns = excess(waiter.step->wait_ns, straggler.step->wait_ns);
    uint64_t nccl_ns = excess(waiter.step->nccl_ns, straggler.step->nccl_ns);

    if (!waiter.step->nccl_ns)
        return wait_ns;
    if (ours && theirs)
        nccl_ns += excess(excess(ours->nccl_ns, theirs->nccl_ns), ours->straggler_ns);
    return min_u64(wait_ns, nccl_ns);
}

/* The part in which the straggler exceeds the waiter most. False if it did not do enough more. */
static bool find_extra_work(const struct rank_step *waiter, const struct rank_step *straggler,
                            uint64_t delay_ns, enum part *cause)
{
    uint64_t kernel_us = excess(straggler->kernel_us, waiter->kernel_us), most_us = kernel_us;
    uint64_t extra_ns =
        excess(straggler->whole_ns - straggler->wait_ns, waiter->whole_ns - waiter->wait_ns);

    *cause = PART_GPU_BUSY;
    for (enum part part = 0; part < PARTS; part++) {
        uint64_t extra_us = excess(straggler->parts_us[part], waiter->parts_us[part]);

        if (part == PART_COMPUTE) /* which holds the time behind its kernels */
            extra_us = excess(extra_us, kernel_us);
        if (extra_us > most_us && part != PART_GPU_BUSY && part != PART_COLLECTIVE &&
            part != PART_STRAGGLER) {
            most_us = extra_us;
            *cause = part;
        }
    }
    return most_us && max_u64(extra_ns, kernel_us * MICROSECOND) >= delay_ns / 2;
}

/* What a rank does after one step's last collective, such as saving, delays the next step's first.
 */
static enum part find_cause(struct position waiter, struct position straggler, uint64_t delay_ns)
{
    const struct rank_step *ours = step_before(waiter), *theirs = step_before(straggler);
    enum part cause;

    if (find_extra_work(waiter.step, straggler.step, delay_ns, &cause))
        return cause;
    return ours && theirs && find_extra_work(ours, theirs, delay_ns, &cause) ? cause : PART_UNKNOWN;
}

static void add_delay(struct position waiter, struct position straggler)
{
    struct rank_loop *loop = waiter.loop;
    uint64_t delay_ns = waiter.step->straggler_ns = excess_wait_ns(waiter, straggler);

    if (!is_counted(loop, waiter.step))
        return;
    loop->shared_steps++;
    loop->shared_ns += waiter.step->whole_ns;
    loop->exchange_ns += straggler.step->wait_ns;
    if (!delay_ns)
        return;
    struct delay added = {straggler.loop, find_cause(waiter, straggler, delay_ns), delay_ns,
                          is_hit(delay_ns, loop->totals.whole_median_ns)};

    loop->waited_ns += delay_ns;
    straggler.loop->caused_ns += delay_ns;
    vector_for_each (delay, &loop->delays) {
        if (delay->straggler == added.straggler && delay->cause == added.cause) {
            delay->lost_ns += added.lost_ns;
            delay->steps_hit += added.steps_hit;
            return;
        }
    }
    vector_push(&loop->delays, added);
}

/* A rank whose waits were not recorded only seems to have none. */
static void join_step(const struct position *present, size_t count)
{
    const struct position *straggler = NULL;
    bool uses_nccl = false;

    for (size_t i = 0; i < count; i++)
        uses_nccl |= present[i].step->nccl_ns > 0;
    for (const struct position *at = present; at < present + count; at++)
        if ((uses_nccl ? at->step->has_gpu : at->step->is_measured) &&
            (!straggler || at->step->wait_ns + at->step->nccl_ns <
                               straggler->step->wait_ns + straggler->step->nccl_ns))
            straggler = at;
    for (size_t i = 0; straggler && count > 1 && i < count; i++)
        add_delay(present[i], *straggler);
}

static void join_steps(const struct rank_job *job)
{
    AUTO_FREE size_t *done = allocate(job->ranks.count, sizeof(*done));
    AUTO_FREE struct position *present = allocate(job->ranks.count, sizeof(*present));

    for (size_t count = 1; count;) {
        count = 0;
        for (size_t i = 0; i < job->ranks.count; i++) {
            struct rank_loop *loop = job->ranks.items[i];
            struct rank_step *step = loop->steps.items + done[i];

            if (done[i] == loop->steps.count || (count && step->number > present->step->number))
                continue;
            if (count && step->number < present->step->number)
                count = 0;
            present[count++] = (struct position){loop, step};
        }
        for (size_t i = 0, j = 0; j < count; i++) {
            if (job->ranks.items[i] == present[j].loop) {
                done[i]++;
                j++;
            }
        }
        join_step(present, count);
    }
}

struct delay delay_by_cause(const struct rank_loop *loop, enum part cause)
{
    struct delay sum = {.cause = cause};
    uint64_t most_ns = 0;

    vector_for_each (delay, &loop->delays) {
        if (delay->cause != cause)
            continue;
        sum.lost_ns += delay->lost_ns;
        sum.steps_hit += delay->steps_hit;
        if (delay->lost_ns > most_ns)
            sum.straggler = delay->straggler;
        most_ns = max_u64(most_ns, delay->lost_ns);
    }
    return sum;
}

/* The largest delay of the largest cause. */
static const struct delay *find_chief_delay(const struct rank_loop *loop)
{
    struct delay chief = {0};

    for (enum part cause = 0; cause < PARTS; cause++) {
        struct delay sum = delay_by_cause(loop, cause);

        chief = sum.lost_ns > chief.lost_ns ? sum : chief;
    }
    vector_for_each (delay, &loop->delays)
        if (delay->cause == chief.cause && delay->straggler == chief.straggler)
            return delay;
    return NULL;
}

/* A wait that spins is measured by CPU samples, which are too few to say much of a single step. */
static bool spins_in_collectives(const struct loop_totals *totals)
{
    return !totals->gpu_steps && totals->work_state_ns[STATE_RUNNING] &&
           totals->work_state_ns[STATE_BLOCKED] < totals->parts_ns[PART_COLLECTIVE] / 2;
}

/* Some rank is last in every step. It matters if it is for a reason, or always the same rank. */
static bool is_more_than_jitter(const struct rank_loop *loop, const struct delay *chief)
{
    const struct cause_note *note = chief->straggler->notes[chief->cause];
    uint64_t cause_ns = delay_by_cause(loop, chief->cause).lost_ns, rank_ns = 0;
    uint64_t mean_ns = loop->waited_ns / max_u64(loop->shared_steps, 1);

    vector_for_each (delay, &loop->delays)
        rank_ns += delay->straggler == chief->straggler ? delay->lost_ns : 0;
    if (mean_ns < BRIEF_NS)
        return false;
    bool is_known = note && (cause_ns > loop->shared_ns / MINOR_DIVISOR ||
                             (note->is_finding && cause_ns >= loop->waited_ns / 2));

    /* Waits for a CPU that strike every rank in turn are that same noise. */
    if (is_known && chief->cause != PART_CPU_CONTENTION)
        return true;
    return has_percent(excess(rank_ns, chief->straggler->waited_ns), loop->shared_ns,
                       is_known || chief->cause == PART_GPU_BUSY ? SLOW_PERCENT / 2.0
                                                                 : SLOW_PERCENT) ||
           (mean_ns >= UNEVEN_LEAST_DELAY_NS && !spins_in_collectives(&loop->totals) &&
            has_percent(loop->waited_ns, loop->shared_ns, UNEVEN_PERCENT));
}

/* As for any cause, it is the total that makes a loop slow, and a long stall counts by itself. */
static void weigh_delays(struct rank_loop *loop)
{
    const struct delay *chief = find_chief_delay(loop);
    uint64_t stalls_ns = 0;
    size_t hits = 0;

    if (!chief)
        return;
    vector_for_each (step, &loop->steps) {
        if (!is_counted(loop, step))
            continue;
        hits += is_hit(step->straggler_ns, loop->totals.whole_median_ns);
        stalls_ns +=
            is_stall(step->straggler_ns, loop->totals.whole_median_ns) ? step->straggler_ns : 0;
    }
    bool is_regular = (hits >= min_u64(3, loop->shared_steps) || loop->waited_ns >= STALL_NS) &&
                      loop->waited_ns > loop->shared_ns / MINOR_DIVISOR &&
                      is_more_than_jitter(loop, chief);
    bool is_steady = is_regular && has_percent(loop->waited_ns + loop->own_lost_ns, loop->shared_ns,
                                               SLOW_PERCENT);
    bool has_stalls =
        stalls_ns >= STALL_NS && has_percent(stalls_ns, loop->shared_ns, LISTED_PERCENT);

    loop->chief_delay = is_regular || has_stalls ? chief : NULL;
    if (!is_steady && !has_stalls)
        return;
    loop->straggler = (struct finding){
        .cause = PART_STRAGGLER,
        .lost_ns = loop->waited_ns,
        .whole_ns = loop->totals.whole_ns,
        .is_rare = !is_steady,
    };
}

void find_stragglers(struct rank_job *job)
{
    join_steps(job);
    vector_for_each (loop, &job->ranks)
        weigh_delays(*loop);
}
