// SPDX-License-Identifier: BSD-2-Clause
/* Pairs two ranks' steps by their numbers, times, lengths or exchanges. */
#include "analyze/ranks/step_pairing.h"

#include "base/stats.h"

#define MAX_PAIRS_COMPARED 128
#define MIN_PAIRS 4
#define JITTER_NS (20 * MICROSECOND) /* smaller differences are noise */
/*
 * The log2 of the difference in length between unrelated steps scatters by about 1.6 bits. A match
 * must beat chance by five times that scatter, since thousands of shifts may be tried.
 */
#define SIGNIFICANT_BITS 8.0
#define PACE_DIVISOR 20 /* two loops keep pace if their spans differ by at most 1/20 */

const struct rank_step *step_numbered(const struct rank_loop *loop, int64_t number)
{
    size_t index = vector_partition(&loop->steps, step, step->number < number);

    return index < loop->steps.count && loop->steps.items[index].number == number
               ? &loop->steps.items[index]
               : NULL;
}

static const struct rank_step *partner_of(const struct rank_step *step, int64_t shift,
                                          const struct rank_loop *other)
{
    int64_t number;

    return __builtin_add_overflow(step->number, shift, &number) ? NULL
                                                                : step_numbered(other, number);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return sub_sat(a, b) + sub_sat(b, a);
}

static uint64_t mismatch_ns(const struct rank_step *a, const struct rank_step *b)
{
    return distance(period_length(a->period), period_length(b->period));
}

/* Interpolates linearly between the powers of two. */
static double approximate_log2(uint64_t value)
{
    int whole = 63 - __builtin_clzll(value);

    return whole + (double)value / (double)(UINT64_C(1) << whole) - 1;
}

struct comparison {
    double bits; /* the sum of the log2 of each pair's mismatch */
    size_t pairs;
};

/*
 * Compares step lengths, with the second loop's first step aligned to index `offset` of the first.
 */
static struct comparison compare_at(const struct rank_loop *first, const struct rank_loop *second,
                                    ptrdiff_t offset)
{
    struct comparison comparison = {0};

    for (size_t i = (size_t)(offset > 0 ? offset : 0), j = (size_t)(offset < 0 ? -offset : 0);
         i < first->steps.count && j < second->steps.count && comparison.pairs < MAX_PAIRS_COMPARED;
         i++, j++, comparison.pairs++)
        comparison.bits += approximate_log2(
            max_u64(mismatch_ns(&first->steps.items[i], &second->steps.items[j]), JITTER_NS));
    return comparison;
}

static int64_t shift_between(const struct rank_step *first, const struct rank_step *second)
{
    int64_t shift;

    return __builtin_sub_overflow(first->number, second->number, &shift) ? 0 : shift;
}

/*
 * Finds the shift at which the step lengths match significantly better than at an average shift.
 * Collectives synchronise the ranks, so a step that is long on one is long on all.
 */
static bool match_lengths(const struct rank_loop *first, const struct rank_loop *second,
                          int64_t *shift)
{
    ptrdiff_t lowest = MIN_PAIRS - (ptrdiff_t)second->steps.count, best_offset = 0;
    ptrdiff_t highest = (ptrdiff_t)first->steps.count - MIN_PAIRS;
    VECTOR(struct comparison) comparisons = {0};
    struct comparison all = {0};
    double best = 0;

    for (ptrdiff_t offset = lowest; offset <= highest; offset++) {
        vector_push(&comparisons, compare_at(first, second, offset));
        all.bits += vector_last(&comparisons)->bits;
        all.pairs += vector_last(&comparisons)->pairs;
    }
    vector_for_each (comparison, &comparisons) {
        double pairs = (double)comparison->pairs;
        double gain = pairs * all.bits / (double)all.pairs - comparison->bits;

        if (gain > 0 && gain * gain / pairs > best) {
            best = gain * gain / pairs;
            best_offset = lowest + (comparison - comparisons.items);
        }
    }
    vector_deinit(&comparisons);
    if (best < SIGNIFICANT_BITS * SIGNIFICANT_BITS)
        return false;
    *shift = shift_between(&first->steps.items[best_offset > 0 ? best_offset : 0],
                           &second->steps.items[best_offset < 0 ? -best_offset : 0]);
    return true;
}

/*
 * For loops with the same clock: paired steps end together, since their last collective ends on all
 * ranks at once.
 */
static int64_t shift_by_time(const struct rank_loop *first, const struct rank_loop *second)
{
    const struct rank_step *middle = &second->steps.items[second->steps.count / 2];
    const struct rank_step *nearest = first->steps.items;

    vector_for_each (step, &first->steps)
        if (distance(step->period.end_ns, middle->period.end_ns) <
            distance(nearest->period.end_ns, middle->period.end_ns))
            nearest = step;
    return shift_between(nearest, middle);
}

/*
 * Checks that the paired steps take as long in both loops. Time is measured from the end of the
 * first pair, since ranks take different times to start up.
 */
static void check_pace(const struct rank_loop *first, const struct rank_loop *second,
                       struct pairing *pairing)
{
    struct period second_span = {0}, first_span = {0};
    uint64_t lead_ns = 0, mismatches_ns = 0, pairs = 0;

    vector_for_each (step, &second->steps) {
        const struct rank_step *partner = partner_of(step, pairing->shift, first);

        if (!partner)
            continue;
        if (!pairs) {
            second_span.start_ns = step->period.end_ns;
            first_span.start_ns = partner->period.end_ns;
        }
        second_span.end_ns = step->period.end_ns;
        first_span.end_ns = partner->period.end_ns;
        mismatches_ns += mismatch_ns(step, partner);
        /*
         * The spans may differ by this lead: a rank can be ahead of another by as long as it waits,
         * and a host can be a step ahead of its GPU.
         */
        if (pairs++)
            lead_ns = max_u64(lead_ns, max_u64(step->wait_ns, partner->wait_ns));
    }
    lead_ns += min_u64(first->totals.median_ns, second->totals.median_ns);
    pairing->keeps_pace =
        pairs && distance(period_length(second_span), period_length(first_span)) <=
                     period_length(second_span) / PACE_DIVISOR + lead_ns;
    pairing->mismatch_ns = mismatches_ns / max_u64(pairs, 1);
}

static bool overlap_in_time(const struct rank_loop *a, const struct rank_loop *b)
{
    return a->steps.items[0].period.start_ns < vector_last(&b->steps)->period.end_ns &&
           b->steps.items[0].period.start_ns < vector_last(&a->steps)->period.end_ns;
}

struct pairing pair_steps(const struct rank_loop *first, const struct rank_loop *second)
{
    bool are_shared = first->numbering.is_shared && second->numbering.is_shared;
    struct pairing pairing = {.shift = are_shared ? first->numbering.shift : 0, .is_certain = true};
    int64_t shift = 0;

    if (first->capture == second->capture) {
        if (!overlap_in_time(first, second))
            return pairing;
        if (!are_shared)
            pairing.shift = shift_by_time(first, second);
    } else if (!are_shared) {
        pairing.lengths_match = match_lengths(first, second, &pairing.shift);
        /*
         * Ranks that call stallplane_start do so at one place in their code, so their recordings
         * begin at the same step.
         */
        pairing.is_certain = pairing.lengths_match ||
                             (first->numbering.is_from_api && second->numbering.is_from_api);
    } else if (!first->has_rank) {
        pairing.lengths_match = match_lengths(first, second, &shift) && shift == pairing.shift;
    }
    check_pace(first, second, &pairing);
    return pairing;
}

int64_t clock_difference_ns(const struct rank_loop *first, const struct rank_loop *second)
{
    VECTOR(int64_t) differences = {0};

    vector_for_each (step, &second->steps) {
        const struct rank_step *partner = step_numbered(first, step->number);

        if (partner)
            vector_push(&differences, (int64_t)(partner->period.end_ns - step->period.end_ns));
    }
    int64_t median = median_high(differences.items, differences.count);

    vector_deinit(&differences);
    return median;
}

static const struct rank_step *step_containing(const struct rank_loop *loop, uint64_t time_ns)
{
    size_t index = vector_partition(&loop->steps, step, step->period.end_ns <= time_ns);

    return index < loop->steps.count && loop->steps.items[index].period.start_ns <= time_ns
               ? &loop->steps.items[index]
               : NULL;
}

bool pair_by_exchanges(const struct group_member *first, const struct group_member *second,
                       int64_t *shift)
{
    VECTOR(int64_t) shifts = {0};

    vector_for_each (exchange, &first->channel->exchanges) {
        const struct exchange *same = find_exchange(second->channel, exchange->sequence);
        const struct rank_step *first_step =
            step_containing(first->process->loop, exchange->launch_ns);
        const struct rank_step *second_step =
            same ? step_containing(second->process->loop, same->launch_ns) : NULL;

        if (first_step && second_step)
            vector_push(&shifts, shift_between(first_step, second_step));
    }
    bool has_any = shifts.count > 0;

    *shift = median_high(shifts.items, shifts.count);
    vector_deinit(&shifts);
    return has_any;
}

static uint32_t add_saturating_u32(uint32_t a, uint32_t b)
{
    return (uint32_t)min_u64((uint64_t)a + b, UINT32_MAX);
}

static void extend_step(struct rank_step *step, const struct rank_step *next)
{
    step->period.end_ns = next->period.end_ns;
    step->whole_ns += next->whole_ns;
    step->wait_ns += next->wait_ns;
    step->nccl_ns += next->nccl_ns;
    step->message_wait_ns += next->message_wait_ns;
    step->kernels = add_saturating_u32(step->kernels, next->kernels);
    step->kernel_us = add_saturating_u32(step->kernel_us, next->kernel_us);
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        step->categories_us[category] =
            add_saturating_u32(step->categories_us[category], next->categories_us[category]);
    step->has_gpu &= next->has_gpu;
    step->is_measured &= next->is_measured;
    step->has_optimizer_step = next->has_optimizer_step;
}

void merge_into_optimizer_steps(struct rank_loop *loop)
{
    AUTO_FREE uint64_t *lengths_ns = allocate(loop->steps.count, sizeof(*lengths_ns));
    struct rank_step *steps = loop->steps.items;
    size_t optimizer_steps = 0, count = 0, counted = 0;

    vector_for_each (step, &loop->steps)
        if (step->has_optimizer_step)
            optimizer_steps++;
    if (optimizer_steps < 2 || optimizer_steps > loop->steps.count / 2)
        return;
    vector_for_each (step, &loop->steps) {
        if (count && !steps[count - 1].has_optimizer_step) {
            extend_step(&steps[count - 1], step);
            continue;
        }
        if (is_counted(loop, step))
            counted++;
        steps[count] = *step;
        steps[count].number = (int64_t)count + 1;
        count++;
    }
    loop->steps.count = count;
    loop->numbering.is_rising = false;
    loop->totals.steps = max_u64(counted, 1);
    for (size_t i = 0; i < count; i++)
        lengths_ns[i] = steps[i].whole_ns;
    loop->totals.median_ns = loop->totals.whole_median_ns = median_u64(lengths_ns, count);
}
