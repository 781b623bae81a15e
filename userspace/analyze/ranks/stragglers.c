// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/ranks/stragglers.h"

#include "analyze/window/thread_window.h"
#include "base/stats.h"

/* Ranks that share CPUs delay each other at random, so it takes more to blame them all in turn. */
#define UNEVEN_PERCENT 35
#define UNEVEN_MIN_DELAY_NS (10 * MILLISECOND) /* in a mean step */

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
    uint64_t wait_ns = sub_sat(waiter.step->wait_ns, straggler.step->wait_ns);
    uint64_t nccl_ns = sub_sat(waiter.step->nccl_ns, straggler.step->nccl_ns);

    if (!waiter.step->nccl_ns)
        return wait_ns;
    if (ours && theirs)
        nccl_ns += sub_sat(sub_sat(ours->nccl_ns, theirs->nccl_ns), ours->straggler_ns);
    return min_u64(wait_ns, nccl_ns);
}

/* The part in which the straggler exceeds the waiter most. False if it did not do enough more. */
static bool find_extra_work(const struct rank_step *waiter, const struct rank_step *straggler,
                            uint64_t delay_ns, enum category *cause)
{
    uint64_t kernel_us = sub_sat(straggler->kernel_us, waiter->kernel_us), max_us = kernel_us;
    uint64_t extra_ns =
        sub_sat(straggler->whole_ns - straggler->wait_ns, waiter->whole_ns - waiter->wait_ns);

    *cause = CATEGORY_GPU_BUSY;
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        uint64_t extra_us =
            sub_sat(straggler->categories_us[category], waiter->categories_us[category]);

        if (extra_us > max_us && category != CATEGORY_GPU_BUSY &&
            category != CATEGORY_GPU_THROTTLED && !category_info[category].is_in_collective) {
            max_us = extra_us;
            *cause = category;
        }
    }
    return max_us && max_u64(extra_ns, kernel_us * MICROSECOND) >= delay_ns / 2;
}

/* What a rank does after one step's last collective, such as saving, delays the next step's first.
 */
static enum category find_cause(struct position waiter, struct position straggler,
                                uint64_t delay_ns)
{
    const struct rank_step *ours = step_before(waiter), *theirs = step_before(straggler);
    enum category cause;

    if (find_extra_work(waiter.step, straggler.step, delay_ns, &cause))
        return cause;
    return ours && theirs && find_extra_work(ours, theirs, delay_ns, &cause) ? cause
                                                                             : CATEGORY_UNKNOWN;
}

/* The rank that the others wait for in one step. */
struct straggling {
    struct position at;
    struct position peer; /* a typical one that does the same work; unset if the waiter is one */
    uint64_t max_ns;      /* that it can have cost anyone */
};

/* A power cap is no fault of one GPU until its peers run faster. */
static enum category refine_cause(enum category cause, const struct rank_loop *baseline,
                                  const struct rank_loop *straggler)
{
    uint32_t slow_mhz =
        baseline->diagnosis.gpu_clock_mhz - baseline->diagnosis.gpu_clock_mhz / MINOR_DIVISOR;

    if (cause == CATEGORY_GPU_BUSY && straggler->diagnosis.is_gpu_throttled &&
        (straggler->diagnosis.gpu_clock_mhz < slow_mhz ||
         straggler->totals.categories_ns[CATEGORY_GPU_THROTTLED]))
        return CATEGORY_GPU_THROTTLED;
    return cause;
}

static void add_delay(struct position waiter, const struct straggling *straggling)
{
    struct position straggler = straggling->at;
    struct position baseline = straggling->peer.loop ? straggling->peer : waiter;
    struct rank_loop *loop = waiter.loop;
    uint64_t delay_ns = min_u64(excess_wait_ns(waiter, straggler), straggling->max_ns);

    waiter.step->straggler_ns = delay_ns;
    if (!is_counted(loop, waiter.step))
        return;
    loop->waits.shared_steps++;
    loop->waits.shared_ns += waiter.step->whole_ns;
    loop->waits.exchange_ns += straggler.step->wait_ns;
    if (!delay_ns)
        return;
    struct delay added = {
        .straggler = straggler.loop,
        .cause =
            refine_cause(find_cause(baseline, straggler, delay_ns), baseline.loop, straggler.loop),
        .lost_ns = delay_ns,
        .steps_hit = is_hit(delay_ns, loop->totals.whole_median_ns),
    };

    loop->waits.waited_ns += delay_ns;
    straggler.loop->waits.caused_ns += delay_ns;
    vector_for_each (delay, &loop->waits.delays) {
        if (delay->straggler == added.straggler && delay->cause == added.cause) {
            delay->lost_ns += added.lost_ns;
            delay->steps_hit += added.steps_hit;
            return;
        }
    }
    vector_push(&loop->waits.delays, added);
}

static uint64_t lost_on_own_ns(const struct rank_step *step)
{
    uint64_t lost_us = 0;

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        lost_us += is_cause(category) ? step->categories_us[category] : 0;
    return lost_us * MICROSECOND;
}

static int compare_by_role(const void *left, const void *right)
{
    const struct position *a = left, *b = right;

    if (a->loop->role != b->loop->role)
        return COMPARE(a->loop->role, b->loop->role);
    if (a->step->wait_ns != b->step->wait_ns)
        return COMPARE(a->step->wait_ns, b->step->wait_ns);
    return COMPARE(a->loop->position, b->loop->position);
}

/*
 * A pipeline's stages wait for each other by design, and some have more work than others. So a rank
 * is late only by what it waits less than its own stage does, or loses more than the job's ranks
 * do.
 */
static struct straggling find_in_pipeline(struct position *present, size_t count)
{
    AUTO_FREE uint64_t *lost_ns = allocate(count, sizeof(*lost_ns));
    struct straggling found = {0};

    qsort(present, count, sizeof(*present), compare_by_role);
    for (size_t i = 0; i < count; i++)
        lost_ns[i] = lost_on_own_ns(present[i].step);
    uint64_t typical_lost_ns = median_low(lost_ns, count);

    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && present[first].loop->role &&
                              present[end].loop->role == present[first].loop->role;)
            end++;
        struct position peer = present[first + (end - first) / 2];

        for (const struct position *at = present + first; at < present + end; at++) {
            uint64_t by_waits_ns = sub_sat(peer.step->wait_ns, at->step->wait_ns);
            uint64_t by_losses_ns = sub_sat(lost_on_own_ns(at->step), typical_lost_ns);
            uint64_t late_ns = max_u64(by_waits_ns, by_losses_ns);

            if (!at->step->has_gpu || (found.at.loop && late_ns <= found.max_ns))
                continue;
            found = (struct straggling){.at = *at, .max_ns = late_ns};
            if (by_waits_ns > by_losses_ns / 2)
                found.peer = peer;
        }
    }
    return found;
}

/* A rank whose waits were not recorded only seems to have none. */
static struct straggling find_least_waiting(const struct position *present, size_t count)
{
    struct straggling found = {.max_ns = UINT64_MAX};
    bool uses_nccl = false;

    for (size_t i = 0; i < count; i++)
        uses_nccl |= present[i].step->nccl_ns > 0;
    for (const struct position *at = present; at < present + count; at++)
        if ((uses_nccl ? at->step->has_gpu : at->step->is_measured) &&
            (!found.at.loop || at->step->wait_ns + at->step->nccl_ns <
                                   found.at.step->wait_ns + found.at.step->nccl_ns))
            found.at = *at;
    return found;
}

static void join_step(const struct rank_job *job, struct position *present, size_t count)
{
    if (count < 2)
        return;
    struct straggling straggling =
        job->is_pipeline ? find_in_pipeline(present, count) : find_least_waiting(present, count);

    for (size_t i = 0; straggling.at.loop && i < count; i++)
        add_delay(present[i], &straggling);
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
        join_step(job, present, count);
    }
}

struct delay delay_by_cause(const struct rank_loop *loop, enum category cause)
{
    struct delay sum = {.cause = cause};
    uint64_t max_ns = 0;

    vector_for_each (delay, &loop->waits.delays) {
        if (delay->cause != cause)
            continue;
        sum.lost_ns += delay->lost_ns;
        sum.steps_hit += delay->steps_hit;
        if (delay->lost_ns > max_ns)
            sum.straggler = delay->straggler;
        max_ns = max_u64(max_ns, delay->lost_ns);
    }
    return sum;
}

/* The largest delay of the largest cause. */
static const struct delay *find_main_delay(const struct rank_loop *loop)
{
    struct delay chief = {0};

    for (enum category cause = 0; cause < CATEGORY_COUNT; cause++) {
        struct delay sum = delay_by_cause(loop, cause);

        chief = sum.lost_ns > chief.lost_ns ? sum : chief;
    }
    vector_for_each (delay, &loop->waits.delays)
        if (delay->cause == chief.cause && delay->straggler == chief.straggler)
            return delay;
    return NULL;
}

/* A wait that spins is measured by CPU samples, which are too few to say much of a single step. */
static bool spins_in_collectives(const struct loop_totals *totals)
{
    return !totals->gpu_steps && totals->work_state_ns[STATE_RUNNING] &&
           totals->work_state_ns[STATE_BLOCKED] < totals->categories_ns[CATEGORY_COLLECTIVE] / 2;
}

/* Some rank is last in every step. It matters if it is for a reason, or always the same rank. */
static bool is_more_than_jitter(const struct rank_loop *loop, const struct delay *chief)
{
    const struct cause_diagnosis *note = chief->straggler->diagnosis.causes[chief->cause];
    uint64_t cause_ns = delay_by_cause(loop, chief->cause).lost_ns, rank_ns = 0;
    uint64_t mean_ns = loop->waits.waited_ns / max_u64(loop->waits.shared_steps, 1);

    vector_for_each (delay, &loop->waits.delays)
        rank_ns += delay->straggler == chief->straggler ? delay->lost_ns : 0;
    if (mean_ns < BRIEF_NS)
        return false;
    bool is_known = note && (cause_ns > loop->waits.shared_ns / MINOR_DIVISOR ||
                             (note->is_finding && cause_ns >= loop->waits.waited_ns / 2));

    /* Waits for a CPU that strike every rank in turn are that same noise. */
    if (is_known && chief->cause != CATEGORY_CPU_CONTENTION)
        return true;
    return has_percent(sub_sat(rank_ns, chief->straggler->waits.waited_ns), loop->waits.shared_ns,
                       is_known || chief->cause == CATEGORY_GPU_BUSY ? SLOW_PERCENT / 2.0
                                                                     : SLOW_PERCENT) ||
           (mean_ns >= UNEVEN_MIN_DELAY_NS && !spins_in_collectives(&loop->totals) &&
            has_percent(loop->waits.waited_ns, loop->waits.shared_ns, UNEVEN_PERCENT));
}

/* As for any cause, it is the total that makes a loop slow, and a long stall counts by itself. */
void make_straggler_finding(struct rank_loop *loop)
{
    const struct delay *chief = find_main_delay(loop);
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
    bool is_regular =
        (hits >= min_u64(3, loop->waits.shared_steps) || loop->waits.waited_ns >= STALL_NS) &&
        loop->waits.waited_ns > loop->waits.shared_ns / MINOR_DIVISOR &&
        is_more_than_jitter(loop, chief);
    bool is_steady = is_regular && has_percent(loop->waits.waited_ns + loop->own.lost_ns,
                                               loop->waits.shared_ns, SLOW_PERCENT);
    bool has_stalls =
        stalls_ns >= STALL_NS && has_percent(stalls_ns, loop->waits.shared_ns, LISTED_PERCENT);

    loop->waits.main_delay = is_regular || has_stalls ? chief : NULL;
    if (!is_steady && !has_stalls)
        return;
    loop->waits.straggler = (struct finding){
        .cause = CATEGORY_STRAGGLER,
        .lost_ns = loop->waits.waited_ns,
        .whole_ns = loop->totals.whole_ns,
        .is_rare = !is_steady,
    };
}

/* By its place in the communicators on which it sends messages. */
static uint64_t role_of(const struct rank_process *process)
{
    uint64_t role = 0;

    for (size_t i = 0; process && i < process->channels.count; i++) {
        const struct channel *channel = &process->channels.items[i];

        if (is_point_to_point(channel->key.kind) && channel->kernels && channel->ranks)
            role += hash_mix(hash_mix(0, pair_key(channel->ranks, channel->rank)),
                             pair_key(channel->key.kind, channel->key.peer));
    }
    return role;
}

/* With no payloads its messages look like an all-to-all, but its end stages send fewer. */
static bool is_pipeline(const struct rank_job *job)
{
    uint64_t message_wait_ns = 0, wait_ns = 0, named = 0, fewest = UINT64_MAX, most = 0;

    vector_for_each (loop, &job->ranks) {
        const struct loop_totals *totals = &(*loop)->totals;
        uint64_t messages = (totals->gpu.messages + totals->steps / 2) / totals->steps;

        message_wait_ns += totals->gpu.message_wait_ns;
        wait_ns += totals->categories_ns[CATEGORY_COLLECTIVE];
        named += totals->gpu.named_messages;
        fewest = totals->gpu_steps ? min_u64(fewest, messages) : fewest;
        most = max_u64(most, messages);
    }
    return message_wait_ns > wait_ns / MINOR_DIVISOR && (named || fewest < most);
}

void find_delays(struct rank_job *job)
{
    job->is_pipeline = is_pipeline(job);
    vector_for_each (loop, &job->ranks)
        (*loop)->role = role_of((*loop)->process);
    join_steps(job);
}
