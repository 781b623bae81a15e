// SPDX-License-Identifier: BSD-2-Clause
/* Compares the ranks step by step to find the straggler, the cause of its delay, and the cost. */
#include "analyze/ranks/stragglers.h"

#include "analyze/window/thread_window.h"
#include "base/stats.h"

/*
 * How much of the step time the waits must take when no single rank is the straggler. The
 * thresholds are high because ranks that share CPUs delay each other at random.
 */
#define MIN_UNEVEN_PERCENT 35
#define UNEVEN_MIN_DELAY_NS (10 * MILLISECOND) /* the least wait in a mean step */

/* A rank, at one of its steps. */
struct rank_at_step {
    struct rank_loop *loop;
    struct rank_step *step;
};

/* Returns the previous step, or NULL if it was not recorded. */
static const struct rank_step *step_before(struct rank_at_step at)
{
    return at.step > at.loop->steps.items && at.step[-1].number == at.step->number - 1 ? at.step - 1
                                                                                       : NULL;
}

/*
 * How much longer the waiter waited than the straggler. If a rank has less compute running during a
 * transfer, it shows a longer wait even though no rank is late. So on a GPU the waiter's NCCL
 * kernels must also have run longer. The host may have launched those kernels in the step before.
 */
static uint64_t excess_wait_ns(struct rank_at_step waiter, struct rank_at_step straggler)
{
    const struct rank_step *waiter_before = step_before(waiter),
                           *straggler_before = step_before(straggler);
    uint64_t wait_ns = sub_sat(waiter.step->wait_ns, straggler.step->wait_ns);
    uint64_t nccl_ns = sub_sat(waiter.step->nccl_ns, straggler.step->nccl_ns);

    if (!waiter.step->nccl_ns)
        return wait_ns;
    if (waiter_before && straggler_before)
        nccl_ns += sub_sat(sub_sat(waiter_before->nccl_ns, straggler_before->nccl_ns),
                           waiter_before->straggler_ns);
    return min_u64(wait_ns, nccl_ns);
}

/*
 * Sets *cause to the category in which the straggler exceeds the waiter most. Returns false if the
 * straggler's extra work is less than half of the delay.
 */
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

/*
 * Tries this step, then the step before: work after a step's last collective, such as saving a
 * checkpoint, delays the next step's first collective.
 */
static enum category find_cause(struct rank_at_step waiter, struct rank_at_step straggler,
                                uint64_t delay_ns)
{
    const struct rank_step *waiter_before = step_before(waiter),
                           *straggler_before = step_before(straggler);
    enum category cause;

    if (find_extra_work(waiter.step, straggler.step, delay_ns, &cause))
        return cause;
    if (waiter_before && straggler_before &&
        find_extra_work(waiter_before, straggler_before, delay_ns, &cause))
        return cause;
    return CATEGORY_UNKNOWN;
}

/* The rank that the others wait for in one step. */
struct step_straggler {
    struct rank_at_step at;
    /*
     * A typical rank with the same work; if unset, the straggler is compared with the waiter
     * instead.
     */
    struct rank_at_step peer;
    uint64_t max_ns; /* the most that the straggler can have cost any rank */
};

/*
 * Changes gpu_busy to gpu_throttled if throttling explains it. A power cap may apply to every GPU,
 * so throttling counts only if the straggler's clock is well below the baseline rank's, or its loop
 * already has gpu_throttled time.
 */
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

static void add_delay(struct rank_at_step waiter, const struct step_straggler *step_straggler)
{
    struct rank_at_step straggler = step_straggler->at;
    struct rank_at_step baseline = step_straggler->peer.loop ? step_straggler->peer : waiter;
    struct rank_loop *loop = waiter.loop;
    uint64_t delay_ns = min_u64(excess_wait_ns(waiter, straggler), step_straggler->max_ns);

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
        .steps_hit = is_significant_loss(delay_ns, loop->totals.whole_median_ns) ? 1 : 0,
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
    const struct rank_at_step *a = left, *b = right;

    if (a->loop->role != b->loop->role)
        return COMPARE(a->loop->role, b->loop->role);
    if (a->step->wait_ns != b->step->wait_ns)
        return COMPARE(a->step->wait_ns, b->step->wait_ns);
    return COMPARE(a->loop->position, b->loop->position);
}

/*
 * A pipeline's stages wait for each other by design, and some have more work than others. So a
 * rank's lateness is the larger of two figures: how much less it waits than the median rank of its
 * stage, and how much more time it loses than the median rank of the job.
 */
static struct step_straggler find_in_pipeline(struct rank_at_step *present, size_t count)
{
    AUTO_FREE uint64_t *lost_ns = allocate(count, sizeof(*lost_ns));
    struct step_straggler found = {0};

    qsort(present, count, sizeof(*present), compare_by_role);
    for (size_t i = 0; i < count; i++)
        lost_ns[i] = lost_on_own_ns(present[i].step);
    uint64_t typical_lost_ns = median_low(lost_ns, count);

    for (size_t first = 0, end; first < count; first = end) {
        uint64_t role = present[first].loop->role;

        end = first + 1;
        while (role && end < count && present[end].loop->role == role)
            end++;
        struct rank_at_step peer = present[first + (end - first) / 2];

        for (const struct rank_at_step *at = present + first; at < present + end; at++) {
            uint64_t by_waits_ns = sub_sat(peer.step->wait_ns, at->step->wait_ns);
            uint64_t by_losses_ns = sub_sat(lost_on_own_ns(at->step), typical_lost_ns);
            uint64_t late_ns = max_u64(by_waits_ns, by_losses_ns);

            if (!at->step->has_gpu || (found.at.loop && late_ns <= found.max_ns))
                continue;
            found = (struct step_straggler){.at = *at, .max_ns = late_ns};
            if (by_waits_ns > by_losses_ns / 2)
                found.peer = peer;
        }
    }
    return found;
}

/* The straggler is the rank that waits least. Ranks whose waits were not recorded are skipped. */
static struct step_straggler find_least_waiting(const struct rank_at_step *present, size_t count)
{
    struct step_straggler found = {.max_ns = UINT64_MAX};
    bool uses_nccl = false;

    for (size_t i = 0; i < count; i++)
        uses_nccl |= present[i].step->nccl_ns > 0;
    for (const struct rank_at_step *at = present; at < present + count; at++) {
        bool is_recorded = uses_nccl ? at->step->has_gpu : at->step->is_measured;

        if (!is_recorded)
            continue;
        if (!found.at.loop ||
            at->step->wait_ns + at->step->nccl_ns < found.at.step->wait_ns + found.at.step->nccl_ns)
            found.at = *at;
    }
    return found;
}

static void join_step(const struct rank_job *job, struct rank_at_step *present, size_t count)
{
    if (count < 2)
        return;
    struct step_straggler step_straggler =
        job->is_pipeline ? find_in_pipeline(present, count) : find_least_waiting(present, count);

    for (size_t i = 0; step_straggler.at.loop && i < count; i++)
        add_delay(present[i], &step_straggler);
}

/*
 * Merges the ranks' steps by number. Each round joins the ranks that have the lowest number left.
 */
static void join_steps(const struct rank_job *job)
{
    AUTO_FREE size_t *done = allocate(job->ranks.count, sizeof(*done));
    AUTO_FREE struct rank_at_step *present = allocate(job->ranks.count, sizeof(*present));

    for (size_t count = 1; count;) {
        count = 0;
        for (size_t i = 0; i < job->ranks.count; i++) {
            struct rank_loop *loop = job->ranks.items[i];
            struct rank_step *step = loop->steps.items + done[i];

            if (done[i] == loop->steps.count || (count && step->number > present->step->number))
                continue;
            if (count && step->number < present->step->number)
                count = 0;
            present[count++] = (struct rank_at_step){.loop = loop, .step = step};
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
    struct delay main_delay = {0};

    for (enum category cause = 0; cause < CATEGORY_COUNT; cause++) {
        struct delay sum = delay_by_cause(loop, cause);

        if (sum.lost_ns > main_delay.lost_ns)
            main_delay = sum;
    }
    vector_for_each (delay, &loop->waits.delays)
        if (delay->cause == main_delay.cause && delay->straggler == main_delay.straggler)
            return delay;
    return NULL;
}

/*
 * Whether the waits spin on a CPU. Such waits are measured only by stack samples, which are too
 * coarse for a single step.
 */
static bool spins_in_collectives(const struct loop_totals *totals)
{
    return !totals->gpu_steps && totals->work_state_ns[STATE_RUNNING] &&
           totals->work_state_ns[STATE_BLOCKED] < totals->categories_ns[CATEGORY_COLLECTIVE] / 2;
}

/*
 * Some rank is last in every step. Waiting for it is more than jitter if the delay has a known
 * cause, if it is mostly the same rank, or if the waits are very large.
 */
static bool is_more_than_jitter(const struct rank_loop *loop, const struct delay *main_delay)
{
    const struct cause_diagnosis *diagnosis =
        main_delay->straggler->diagnosis.causes[main_delay->cause];
    uint64_t cause_ns = delay_by_cause(loop, main_delay->cause).lost_ns, rank_ns = 0;
    uint64_t mean_ns = loop->waits.waited_ns / max_u64(loop->waits.shared_steps, 1);

    vector_for_each (delay, &loop->waits.delays)
        rank_ns += delay->straggler == main_delay->straggler ? delay->lost_ns : 0;
    if (mean_ns < BRIEF_NS)
        return false;
    bool has_clear_cause =
        diagnosis && (cause_ns > loop->waits.shared_ns / MINOR_DIVISOR ||
                      (diagnosis->is_finding && cause_ns >= loop->waits.waited_ns / 2));

    /* CPU contention that hits every rank in turn is jitter too. */
    if (has_clear_cause && main_delay->cause != CATEGORY_CPU_CONTENTION)
        return true;
    uint64_t net_delay_ns = sub_sat(rank_ns, main_delay->straggler->waits.waited_ns);
    double min_percent = has_clear_cause || main_delay->cause == CATEGORY_GPU_BUSY
                             ? SLOW_PERCENT / 2.0
                             : SLOW_PERCENT;

    if (has_percent(net_delay_ns, loop->waits.shared_ns, min_percent))
        return true;
    return mean_ns >= UNEVEN_MIN_DELAY_NS && !spins_in_collectives(&loop->totals) &&
           has_percent(loop->waits.waited_ns, loop->waits.shared_ns, MIN_UNEVEN_PERCENT);
}

/*
 * A steady delay is judged together with the rank's other losses. Long stalls are judged on their
 * own.
 */
void make_straggler_finding(struct rank_loop *loop)
{
    const struct delay *main_delay = find_main_delay(loop);
    uint64_t stalls_ns = 0;
    size_t delayed_steps = 0;

    if (!main_delay)
        return;
    vector_for_each (step, &loop->steps) {
        if (!is_counted(loop, step))
            continue;
        if (is_significant_loss(step->straggler_ns, loop->totals.whole_median_ns))
            delayed_steps++;
        if (is_stall(step->straggler_ns, loop->totals.whole_median_ns))
            stalls_ns += step->straggler_ns;
    }
    bool is_recurring = (delayed_steps >= min_u64(3, loop->waits.shared_steps) ||
                         loop->waits.waited_ns >= STALL_NS) &&
                        loop->waits.waited_ns > loop->waits.shared_ns / MINOR_DIVISOR &&
                        is_more_than_jitter(loop, main_delay);
    bool is_steady = is_recurring && has_percent(loop->waits.waited_ns + loop->own.lost_ns,
                                                 loop->waits.shared_ns, SLOW_PERCENT);
    bool has_stalls =
        stalls_ns >= STALL_NS && has_percent(stalls_ns, loop->waits.shared_ns, LISTED_PERCENT);

    loop->waits.main_delay = is_recurring || has_stalls ? main_delay : NULL;
    if (!is_steady && !has_stalls)
        return;
    loop->waits.straggler = (struct finding){
        .cause = CATEGORY_STRAGGLER,
        .lost_ns = loop->waits.waited_ns,
        .whole_ns = loop->totals.whole_ns,
        .is_rare = !is_steady,
    };
}

/*
 * Identifies a pipeline stage, by hashing the process's own rank and its peer for each of its sends
 * and receives.
 */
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

/*
 * A pipeline spends much of its waiting in sends and receives. If NCCL's arguments were not
 * recorded, sends and receives look like an all-to-all, except that a pipeline's first and last
 * stages send fewer messages.
 */
static bool is_pipeline(const struct rank_job *job)
{
    uint64_t message_wait_ns = 0, wait_ns = 0, named_messages_total = 0, min_messages = UINT64_MAX,
             max_messages = 0;

    vector_for_each (loop, &job->ranks) {
        const struct loop_totals *totals = &(*loop)->totals;
        uint64_t messages = (totals->gpu.messages + totals->steps / 2) / totals->steps;

        message_wait_ns += totals->gpu.message_wait_ns;
        wait_ns += totals->categories_ns[CATEGORY_COLLECTIVE];
        named_messages_total += totals->gpu.named_messages;
        if (totals->gpu_steps)
            min_messages = min_u64(min_messages, messages);
        max_messages = max_u64(max_messages, messages);
    }
    return message_wait_ns > wait_ns / MINOR_DIVISOR &&
           (named_messages_total || min_messages < max_messages);
}

void find_delays(struct rank_job *job)
{
    job->is_pipeline = is_pipeline(job);
    vector_for_each (loop, &job->ranks)
        (*loop)->role = role_of((*loop)->process);
    join_steps(job);
}
