// SPDX-License-Identifier: BSD-2-Clause
#include "policy/step_baseline.h"

#include "base/vector.h"

#define STRETCH_STEPS 4
#define STRETCH_NS SECOND
#define LONG_STRETCH_NS (5 * SECOND) /* however few its steps */
#define LEAST_STRETCHES 2
/* A short step doubles whenever the host is busy for a moment. */
#define LEAST_LOSS_NS (500 * MILLISECOND)

void stretch_add_step(struct stretch *stretch, struct period step, uint64_t input_ns)
{
    if (!stretch->steps++)
        stretch->period.start_ns = step.start_ns;
    stretch->period.end_ns = step.end_ns;
    stretch->length_ns += period_length(step);
    stretch->input_ns += min_u64(input_ns, period_length(step));
    stretch->longest_ns = max_u64(stretch->longest_ns, period_length(step));
}

bool pace_has_stretch(const struct pace *pace)
{
    return pace->open.length_ns >=
           (pace->open.steps >= STRETCH_STEPS ? STRETCH_NS : LONG_STRETCH_NS);
}

static bool is_much_longer(uint64_t length_ns, uint64_t norm_ns, double factor)
{
    return norm_ns && factor > 0 && (double)length_ns >= factor * (double)norm_ns &&
           length_ns >= norm_ns + LEAST_LOSS_NS;
}

static void learn(struct pace *pace, const struct stretch *stretch)
{
    const uint64_t figures_ns[NORMS] = {
        [NORM_MEAN] = stretch->length_ns / stretch->steps,
        [NORM_MEAN_WORK] = (stretch->length_ns - stretch->input_ns) / stretch->steps,
        [NORM_LONGEST] = stretch->longest_ns,
    };
    size_t slot = pace->stretches++ % PACE_STRETCHES;
    size_t count = min_u64(pace->stretches, PACE_STRETCHES);
    uint64_t sorted_ns[PACE_STRETCHES];

    for (enum norm norm = 0; norm < NORMS; norm++) {
        pace->recent_ns[norm][slot] = figures_ns[norm];
        memcpy(sorted_ns, pace->recent_ns[norm], count * sizeof(*sorted_ns));
        qsort(sorted_ns, count, sizeof(*sorted_ns), compare_u64);
        pace->norm_ns[norm] = count < LEAST_STRETCHES ? 0 : sorted_ns[(count - 1) / 2];
    }
}

struct stretch pace_take_stretch(struct pace *pace, double slow_factor)
{
    struct stretch stretch = pace->open;
    const uint64_t *norm_ns = pace->norm_ns;

    pace->open = (struct stretch){0};
    if (!stretch.steps)
        return stretch;
    stretch.is_slow =
        is_much_longer(stretch.length_ns, stretch.steps * norm_ns[NORM_MEAN], slow_factor) ||
        is_much_longer(stretch.longest_ns, norm_ns[NORM_LONGEST], slow_factor);
    if (stretch.is_slow)
        stretch.extra_work_ns =
            sub_sat(stretch.length_ns - stretch.input_ns, stretch.steps * norm_ns[NORM_MEAN_WORK]);
    learn(pace, &stretch);
    return stretch;
}
