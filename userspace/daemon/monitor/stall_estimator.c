// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/monitor/stall_estimator.h"

#define LIKE_FACTOR 1.5
#define LIKE_INPUT_SHARE 0.15
/* Where a cause starves the loop, one stretch may hold a burst of batches and the next none. */
#define STARVED_FACTOR 3
#define STARVED_INPUT_SHARE 0.2
#define MAX_HELD 600

void stall_estimator_deinit(struct stall_estimator *stall_estimator)
{
    vector_deinit(&stall_estimator->deferred);
}

static double input_share(const struct step_window *window)
{
    return (double)window->input_ns / (double)window->length_ns;
}

static bool has_step_time_within(const struct step_window *a, const struct step_window *b,
                                 double factor)
{
    double ratio =
        (double)a->length_ns * (double)b->steps / ((double)b->length_ns * (double)a->steps);

    return ratio <= factor && ratio >= 1 / factor;
}

static uint64_t total_lost_ns(const struct stall_profile *profile)
{
    uint64_t total_ns = 0;

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        total_ns += profile->lost_ns[category];
    return total_ns;
}

/* What the pattern's losses are multiplied by to give the stretch's; below 0 if it does not hold.
 */
static double scale_of(const struct stall_profile *profile, const struct step_window *window)
{
    const struct step_window *seen = &profile->steps;
    uint64_t lost_ns = total_lost_ns(profile);

    if (!seen->length_ns)
        return -1;
    double difference = input_share(window) - input_share(seen);

    if (has_step_time_within(window, seen, LIKE_FACTOR) && difference <= LIKE_INPUT_SHARE &&
        difference >= -LIKE_INPUT_SHARE && (lost_ns || !window->is_slow))
        return (double)window->length_ns / (double)seen->length_ns;
    if (lost_ns && input_share(seen) >= STARVED_INPUT_SHARE &&
        input_share(window) >= STARVED_INPUT_SHARE &&
        has_step_time_within(window, seen, STARVED_FACTOR))
        return (double)window->input_ns / (double)max_u64(seen->input_ns, lost_ns);
    return -1;
}

static void enter(struct stall_estimator *stall_estimator, enum category cause, uint64_t lost_ns,
                  double scale)
{
    lost_ns = (uint64_t)((double)lost_ns * scale);
    if (lost_ns)
        stall_estimator->sink(stall_estimator->context, cause, lost_ns);
}

static void count_profile(struct stall_estimator *stall_estimator,
                          const struct stall_profile *profile, double scale)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        enter(stall_estimator, category, profile->lost_ns[category], scale);
}

static void count_window(struct stall_estimator *stall_estimator, const struct step_window *window)
{
    double unsettled = 1 - (double)period_overlap(window->period, stall_estimator->counted) /
                               (double)period_length(window->period);

    for (size_t i = 0; i < STALL_PROFILES; i++) {
        double scale = scale_of(&stall_estimator->profiles[i], window);

        if (scale >= 0) {
            count_profile(stall_estimator, &stall_estimator->profiles[i], scale * unsettled);
            return;
        }
    }
    /* Every job spends a little on getting batches, and that is no stall. */
    if (window->is_slow || 100 * input_share(window) >= SLOW_PERCENT)
        enter(stall_estimator, CATEGORY_INPUT, window->input_ns, unsettled);
    enter(stall_estimator, CATEGORY_UNKNOWN, window->extra_work_ns, unsettled);
}

void stall_estimator_defer(struct stall_estimator *stall_estimator,
                           const struct step_window *window)
{
    if (stall_estimator->deferred.count == MAX_HELD)
        stall_estimator_flush(stall_estimator);
    if (window->length_ns && period_length(window->period))
        vector_push(&stall_estimator->deferred, *window);
}

void stall_estimator_flush(struct stall_estimator *stall_estimator)
{
    vector_for_each (window, &stall_estimator->deferred)
        count_window(stall_estimator, window);
    stall_estimator->deferred.count = 0;
}

static void remember(struct stall_estimator *stall_estimator, const struct stall_profile *profile)
{
    memmove(stall_estimator->profiles + 1, stall_estimator->profiles,
            (STALL_PROFILES - 1) * sizeof(*profile));
    stall_estimator->profiles[0] = *profile;
}

void stall_estimator_learn(struct stall_estimator *stall_estimator,
                           const struct process_result *verdict, uint64_t last_step_ns)
{
    const struct step_window *seen = &verdict->whole.steps;

    if (seen->steps) {
        remember(stall_estimator, &verdict->whole);
        remember(stall_estimator, &verdict->latest);
        count_profile(stall_estimator, &verdict->whole, 1);
        stall_estimator->counted = seen->period;
    }
    if (!verdict->is_hung)
        return;
    if (!stall_estimator->is_hung) {
        stall_estimator_flush(stall_estimator);
        stall_estimator->counted = (struct period){last_step_ns, last_step_ns};
    }
    stall_estimator->is_hung = true;
    stall_estimator->hang_cause = verdict->hang_cause;
}

void stall_estimator_extend_hang(struct stall_estimator *stall_estimator, uint64_t now_ns)
{
    enter(stall_estimator, stall_estimator->hang_cause,
          sub_sat(now_ns, stall_estimator->counted.end_ns), 1);
    stall_estimator->counted.end_ns = max_u64(stall_estimator->counted.end_ns, now_ns);
}
