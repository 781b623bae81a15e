// SPDX-License-Identifier: BSD-2-Clause
/* Groups steps into windows, and compares each with the medians of the recent windows. */
#include "policy/step_baseline.h"

#include "base/stats.h"

/* A window is full once it has both this many steps and this length. */
#define WINDOW_STEPS 4
#define WINDOW_NS SECOND
#define LONG_WINDOW_NS (5 * SECOND) /* a window this long is full, however few steps it has */
#define MIN_WINDOWS 2               /* the fewest windows that give a baseline */
/*
 * To be slow, a window must also exceed the baseline by this much, since a short step's time
 * doubles whenever the host is briefly busy.
 */
#define MIN_LOSS_NS (500 * MILLISECOND)

void step_window_add_step(struct step_window *window, struct period step, uint64_t input_ns)
{
    if (!window->steps++)
        window->period.start_ns = step.start_ns;
    window->period.end_ns = step.end_ns;
    window->length_ns += period_length(step);
    window->input_ns += min_u64(input_ns, period_length(step));
    window->longest_ns = max_u64(window->longest_ns, period_length(step));
}

bool step_baseline_window_is_full(const struct step_baseline *baseline)
{
    return baseline->open.length_ns >=
           (baseline->open.steps >= WINDOW_STEPS ? WINDOW_NS : LONG_WINDOW_NS);
}

static bool is_much_longer(uint64_t length_ns, uint64_t median_ns, double factor)
{
    return median_ns && factor > 0 && (double)length_ns >= factor * (double)median_ns &&
           length_ns >= median_ns + MIN_LOSS_NS;
}

static void update_medians(struct step_baseline *baseline, const struct step_window *window)
{
    const uint64_t values_ns[BASELINE_STATISTICS] = {
        [BASELINE_MEAN] = window->length_ns / window->steps,
        [BASELINE_MEAN_WORK] = (window->length_ns - window->input_ns) / window->steps,
        [BASELINE_LONGEST] = window->longest_ns,
    };
    size_t slot = baseline->window_count++ % BASELINE_WINDOWS;
    size_t count = min_u64(baseline->window_count, BASELINE_WINDOWS);
    uint64_t scratch_ns[BASELINE_WINDOWS];

    for (enum baseline_statistic statistic = 0; statistic < BASELINE_STATISTICS; statistic++) {
        baseline->recent_ns[statistic][slot] = values_ns[statistic];
        memcpy(scratch_ns, baseline->recent_ns[statistic], count * sizeof(*scratch_ns));
        /*
         * Use the lower median. With median_u64, if one of only two windows were slow, it would
         * raise the baseline.
         */
        baseline->median_ns[statistic] = count < MIN_WINDOWS ? 0 : median_low(scratch_ns, count);
    }
}

struct step_window step_baseline_close_window(struct step_baseline *baseline, double slow_factor)
{
    struct step_window window = baseline->open;
    const uint64_t *median_ns = baseline->median_ns;

    baseline->open = (struct step_window){0};
    if (!window.steps)
        return window;
    window.is_slow =
        is_much_longer(window.length_ns, window.steps * median_ns[BASELINE_MEAN], slow_factor) ||
        is_much_longer(window.longest_ns, median_ns[BASELINE_LONGEST], slow_factor);
    if (window.is_slow)
        window.extra_work_ns = sub_sat(window.length_ns - window.input_ns,
                                       window.steps * median_ns[BASELINE_MEAN_WORK]);
    update_medians(baseline, &window);
    return window;
}
