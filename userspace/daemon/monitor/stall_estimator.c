// SPDX-License-Identifier: BSD-2-Clause
/* Matches windows of steps with the stall profiles of recent detailed captures. */
#include "daemon/monitor/stall_estimator.h"

/*
 * A window is similar to a profile if their mean step times differ by at most SIMILAR_FACTOR, and
 * their shares of time spent on input by at most SIMILAR_INPUT_SHARE.
 */
#define SIMILAR_FACTOR 1.5
#define SIMILAR_INPUT_SHARE 0.15
/*
 * If the window and the profile both spend STARVED_INPUT_SHARE or more on input, their step times
 * may differ by up to STARVED_FACTOR. The data loader may then deliver a burst of batches in one
 * window and none in the next.
 */
#define STARVED_FACTOR 3
#define STARVED_INPUT_SHARE 0.2
#define MAX_DEFERRED_WINDOWS 600

void stall_estimator_deinit(struct stall_estimator *estimator)
{
    vector_deinit(&estimator->deferred);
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

/*
 * Returns the factor that turns the profile's lost time into the window's, or a negative number if
 * the window does not match the profile.
 */
static double scale_of(const struct stall_profile *profile, const struct step_window *window)
{
    const struct step_window *captured = &profile->steps;
    uint64_t lost_ns = total_lost_ns(profile);

    if (!captured->length_ns)
        return -1;
    double difference = input_share(window) - input_share(captured);
    bool has_similar_input =
        difference <= SIMILAR_INPUT_SHARE && difference >= -SIMILAR_INPUT_SHARE;
    bool are_both_starved =
        input_share(captured) >= STARVED_INPUT_SHARE && input_share(window) >= STARVED_INPUT_SHARE;

    /* A profile with no lost time cannot explain a slow window. */
    if (has_step_time_within(window, captured, SIMILAR_FACTOR) && has_similar_input &&
        (lost_ns || !window->is_slow))
        return (double)window->length_ns / (double)captured->length_ns;
    if (lost_ns && are_both_starved && has_step_time_within(window, captured, STARVED_FACTOR))
        return (double)window->input_ns / (double)max_u64(captured->input_ns, lost_ns);
    return -1;
}

static void count_stall(struct stall_estimator *estimator, enum category cause, uint64_t lost_ns,
                        double scale)
{
    lost_ns = (uint64_t)((double)lost_ns * scale);
    if (lost_ns)
        estimator->sink(estimator->context, cause, lost_ns);
}

static void count_profile(struct stall_estimator *estimator, const struct stall_profile *profile,
                          double scale)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        count_stall(estimator, category, profile->lost_ns[category], scale);
}

static void count_window(struct stall_estimator *estimator, const struct step_window *window)
{
    /* The share of the window that has not been counted already. */
    double uncounted = 1 - (double)period_overlap(window->period, estimator->counted) /
                               (double)period_length(window->period);

    for (size_t i = 0; i < STALL_PROFILES; i++) {
        double scale = scale_of(&estimator->profiles[i], window);

        if (scale >= 0) {
            count_profile(estimator, &estimator->profiles[i], scale * uncounted);
            return;
        }
    }
    /*
     * No profile matches. Every job spends a little time on input, so input counts as a stall only
     * if the window is slow or input is a large share of it.
     */
    if (window->is_slow || 100 * input_share(window) >= SLOW_PERCENT)
        count_stall(estimator, CATEGORY_INPUT, window->input_ns, uncounted);
    count_stall(estimator, CATEGORY_UNKNOWN, window->extra_work_ns, uncounted);
}

void stall_estimator_defer(struct stall_estimator *estimator, const struct step_window *window)
{
    if (estimator->deferred.count == MAX_DEFERRED_WINDOWS)
        stall_estimator_flush(estimator);
    if (window->length_ns && period_length(window->period))
        vector_push(&estimator->deferred, *window);
}

void stall_estimator_flush(struct stall_estimator *estimator)
{
    vector_for_each (window, &estimator->deferred)
        count_window(estimator, window);
    estimator->deferred.count = 0;
}

static void push_profile(struct stall_estimator *estimator, const struct stall_profile *profile)
{
    memmove(estimator->profiles + 1, estimator->profiles, (STALL_PROFILES - 1) * sizeof(*profile));
    estimator->profiles[0] = *profile;
}

void stall_estimator_learn(struct stall_estimator *estimator, const struct process_result *result,
                           uint64_t last_step_ns)
{
    const struct step_window *captured = &result->whole.steps;

    if (captured->steps) {
        push_profile(estimator, &result->whole);
        push_profile(estimator, &result->latest);
        count_profile(estimator, &result->whole, 1);
        estimator->counted = captured->period;
    }
    if (!result->is_hung)
        return;
    if (!estimator->is_hung) {
        stall_estimator_flush(estimator);
        estimator->counted = (struct period){last_step_ns, last_step_ns};
    }
    estimator->is_hung = true;
    estimator->hang_cause = result->hang_cause;
}

void stall_estimator_extend_hang(struct stall_estimator *estimator, uint64_t now_ns)
{
    count_stall(estimator, estimator->hang_cause, sub_sat(now_ns, estimator->counted.end_ns), 1);
    estimator->counted.end_ns = max_u64(estimator->counted.end_ns, now_ns);
}
