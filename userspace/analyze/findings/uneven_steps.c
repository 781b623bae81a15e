// SPDX-License-Identifier: BSD-2-Clause
/* Compares late steps with early ones, and slow steps with typical ones, by their stacks. */
#include "analyze/findings/uneven_steps.h"

#include <limits.h>
#include <math.h>

#include "analyze/findings/trend.h"
#include "base/stats.h"

#define ANY_ACTIVITY UINT_MAX /* a mask of activities */

/* Two sets of steps to compare. `more` is the set with more compute. */
struct group_pair {
    struct step_group more, baseline;
};

static void group_pair_deinit(struct group_pair *pair)
{
    step_group_deinit(&pair->more);
    step_group_deinit(&pair->baseline);
}

static void find_extra(struct group_pair *pair, struct extra_code *extra)
{
    CLEANUP(line_profile_deinit) struct line_profile more = {0};
    CLEANUP(line_profile_deinit) struct line_profile baseline = {0};

    /*
     * Include the baseline's waits, so that a line at which the baseline's steps wait does not
     * count as extra code.
     */
    time_totals_merge(&pair->baseline.stacks, &pair->baseline.waits);
    pair->baseline.samples += pair->baseline.wait_samples;
    time_totals_finish(&pair->more.stacks);
    time_totals_finish(&pair->baseline.stacks);
    line_profile_init(&more, &pair->more, NULL);
    line_profile_init(&baseline, &pair->baseline, NULL);
    extra_code_find(extra, &more, &baseline);
}

/*
 * The mean time per step in the stacks that match. A stack must have an activity in `wanted`
 * (unless that is 0), none in `unwanted`, and a line of `extra` (unless that is NULL).
 */
static double step_time_ns(const struct step_group *group, const struct extra_code *extra,
                           unsigned wanted, unsigned unwanted)
{
    uint64_t time_ns = 0;

    vector_for_each (item, &group->stacks.items) {
        const struct stack *stack = item->subject;

        if ((!wanted || (stack->activities & wanted)) && !(stack->activities & unwanted) &&
            (!extra || extra_code_is_in(extra, stack)))
            time_ns += item->time_ns;
    }
    return (double)time_ns / (double)max_u64(group->steps, 1);
}

static double extra_time_ns(const struct group_pair *pair, const struct extra_code *extra,
                            unsigned wanted, unsigned unwanted)
{
    return step_time_ns(&pair->more, extra, wanted, unwanted) -
           step_time_ns(&pair->baseline, extra, wanted, unwanted);
}

/*
 * Moves `moved_ns` of stack time from compute to `category`. It is spread over the stacks of the
 * extra code, or over all the group's stacks if no code stands out.
 */
static void move_stacks(struct loop_summary *loop, enum category category,
                        const struct step_group *group, const struct extra_code *extra,
                        unsigned unwanted, uint64_t moved_ns)
{
    struct cause_totals *totals = &loop->by_category[category];
    const struct extra_code *filter = extra->step_ns ? extra : NULL;
    double scale =
        (double)moved_ns / fmax(step_time_ns(group, filter, 0, unwanted) * (double)group->steps, 1);

    time_totals_add(&totals->views[BY_THREAD], loop->loop->thread, 0, moved_ns);
    vector_for_each (item, &group->stacks.items) {
        const struct stack *stack = item->subject;
        uint64_t time_ns = (uint64_t)((double)item->time_ns * scale);

        if ((stack->activities & unwanted) || (filter && !extra_code_is_in(filter, stack)))
            continue;
        time_totals_add(&totals->views[BY_PYTHON_STACK], stack, 0, time_ns);
        time_totals_subtract(&loop->by_category[CATEGORY_COMPUTE].views[BY_PYTHON_STACK], stack,
                             time_ns);
        loop_summary_move_activity(loop, stack_activity(stack), category, time_ns);
    }
}

/* Growth is steady if no section falls much, and the rise is not mostly one jump. */
static bool grows_steadily(const struct trend *trend)
{
    double first = trend->medians[0], last = trend->medians[TREND_SECTIONS - 1];
    double mean_slope =
        (last - first) / (trend->positions[TREND_SECTIONS - 1] - trend->positions[0]);

    return trend->median_slope >= mean_slope / 2 && trend->min_slope > -mean_slope / 4;
}

static void merge_quarter(const struct loop_summary *loop, size_t quarter, struct step_group *group)
{
    size_t positions = loop->groups.by_position.count;

    for (size_t i = quarter * positions / 4; i < (quarter + 1) * positions / 4; i++)
        step_group_merge(group, &loop->groups.by_position.items[i]);
}

/*
 * Measures the growing code relative to the rest of the step, which cancels out changes in the
 * machine's speed.
 */
static bool code_grows_steadily(const struct loop_summary *loop)
{
    double ratios[4];
    size_t rises = 0;

    for (size_t quarter = 0; quarter < ARRAY_LENGTH(ratios); quarter++) {
        CLEANUP(step_group_deinit) struct step_group group = {0};

        merge_quarter(loop, quarter, &group);
        time_totals_finish(&group.stacks);
        double code_ns = step_time_ns(&group, &loop->growing_code, 0, TRAINING_ACTIVITIES);

        ratios[quarter] = code_ns / fmax(step_time_ns(&group, NULL, 0, 0) - code_ns, 1);
    }
    for (size_t i = 1; i < ARRAY_LENGTH(ratios); i++)
        rises += ratios[i] - ratios[i - 1] > (ratios[3] - ratios[0]) / MINOR_DIVISOR;
    return ratios[3] > ratios[0] && rises >= 2;
}

static void explain_growth(struct loop_summary *loop)
{
    struct step *steps = loop->steps.items + loop->uncounted_steps;
    CLEANUP(trend_series_deinit) struct trend_series series = {0};
    CLEANUP(group_pair_deinit) struct group_pair pair = {0};
    size_t count = loop->totals.steps;
    struct trend trend;

    for (size_t i = 0; i < count; i++)
        trend_series_add(&series, i, step_category_ns(&steps[i], CATEGORY_COMPUTE));
    if (!trend_find(&series, &trend) ||
        trend.medians[TREND_SECTIONS - 1] <= trend.medians[0] * (1 + SLOW_PERCENT / 100.0))
        return;
    merge_quarter(loop, 0, &pair.baseline);
    merge_quarter(loop, 3, &pair.more);
    find_extra(&pair, &loop->growing_code);
    double first_ns = fmax(trend_at(&trend, 0), trend.medians[0] / 2);
    double last_ns = trend_at(&trend, (double)count - 1);

    /* If no code stands out, the rise must be larger than a busy or hot machine could cause. */
    bool is_large = trend.medians[TREND_SECTIONS - 1] >= 1.5 * trend.medians[0];
    bool is_growth = grows_steadily(&trend) && is_large;

    if (loop->growing_code.step_ns)
        is_growth = grows_steadily(&trend) || code_grows_steadily(loop);
    if (!is_growth) {
        loop->growing_code.step_ns = 0;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t above_first_ns =
            sub_sat(step_category_ns(&steps[i], CATEGORY_COMPUTE), (uint64_t)first_ns);

        loop_summary_move(
            loop, &steps[i], CATEGORY_COMPUTE, CATEGORY_GROWTH,
            min_u64(above_first_ns, (uint64_t)fmax(trend_at(&trend, (double)i) - first_ns, 0)));
    }
    loop->grows_from_ns = (uint64_t)first_ns;
    loop->grows_to_ns = (uint64_t)last_ns;
    move_stacks(loop, CATEGORY_GROWTH, &pair.more, &loop->growing_code, 0,
                loop->totals.categories_ns[CATEGORY_GROWTH]);
}

static uint64_t compute_before_growth_ns(const struct step *step)
{
    return step_category_ns(step, CATEGORY_COMPUTE) + step_category_ns(step, CATEGORY_GROWTH);
}

/* Uses the lower quartile, so that the baseline is right even if half of the steps are slow. */
static uint64_t baseline_compute_ns(const struct loop_summary *loop)
{
    AUTO_FREE uint64_t *times_ns = allocate(loop->totals.steps, sizeof(*times_ns));

    for (size_t i = 0; i < loop->totals.steps; i++)
        times_ns[i] = step_category_ns(&loop_summary_first_counted(loop)[i], CATEGORY_COMPUTE);
    median_u64(times_ns, loop->totals.steps); /* sorts times_ns */
    return times_ns[loop->totals.steps / 4];
}

static void explain_slow_steps(struct loop_summary *loop)
{
    struct step *steps = loop->steps.items + loop->uncounted_steps;
    uint64_t baseline_ns = baseline_compute_ns(loop), excess_ns = 0;
    /* A step is slow from two length classes up, which is about twice the compute. */
    size_t min_slow_class = length_class(max_u64(baseline_ns, loop->grows_to_ns)) + 2;
    bool is_training =
        loop->activities_ns[ACTIVITY_BACKWARD] || loop->activities_ns[ACTIVITY_OPTIMIZER];
    unsigned model_work =
        (is_training ? TRAINING_ACTIVITIES : MODEL_ACTIVITIES) | ACTIVITY_BIT(ACTIVITY_IMPORT);
    CLEANUP(group_pair_deinit) struct group_pair pair = {0};

    for (size_t i = 0; i < loop->groups.by_length.count; i++)
        step_group_merge(i < min_slow_class ? &pair.baseline : &pair.more,
                         &loop->groups.by_length.items[i]);
    if (!pair.more.steps)
        return;
    find_extra(&pair, &loop->slow_code);
    double extra_ns = extra_time_ns(&pair, &loop->slow_code, 0, model_work);

    /*
     * A bigger batch, or a weight update that only some steps make, is the model's work and not a
     * loss.
     */
    if (extra_ns <= 0 || loop->slow_code.is_in_model ||
        extra_time_ns(&pair, &loop->slow_code, model_work, 0) > extra_ns / 2) {
        loop->slow_code.step_ns = 0;
        return;
    }
    /*
     * A reinforcement-learning rollout produces the data for the updates that follow, so it is not
     * a loss.
     */
    if (extra_time_ns(&pair, &loop->slow_code, ACTIVITY_BIT(ACTIVITY_ENVIRONMENT), 0) > 0) {
        loop->has_rollouts = true;
        loop->slow_code_ns = (uint64_t)(extra_ns * (double)pair.more.steps);
        return;
    }
    bool is_forward = extra_time_ns(&pair, &loop->slow_code, ACTIVITY_BIT(ACTIVITY_FORWARD),
                                    model_work) >= 0.75 * extra_ns;

    /* If every step makes this forward pass, it is not evaluation. It only took longer. */
    if (is_forward && loop->slow_code.baseline_step_ns > baseline_ns / MINOR_DIVISOR) {
        loop->slow_code.step_ns = 0;
        return;
    }
    loop->slow_category = is_forward ? CATEGORY_EVALUATION : CATEGORY_SLOW_STEPS;
    for (size_t i = 0; i < loop->totals.steps; i++)
        if (length_class(compute_before_growth_ns(&steps[i])) >= min_slow_class)
            excess_ns += sub_sat(step_category_ns(&steps[i], CATEGORY_COMPUTE), baseline_ns);
    double explained_share =
        fmin(extra_ns * (double)pair.more.steps / fmax((double)excess_ns, 1), 1);
    uint64_t before_ns = loop->totals.categories_ns[loop->slow_category];

    for (size_t i = 0; i < loop->totals.steps; i++) {
        uint64_t over_ns = sub_sat(step_category_ns(&steps[i], CATEGORY_COMPUTE), baseline_ns);

        if (length_class(compute_before_growth_ns(&steps[i])) >= min_slow_class)
            loop_summary_move(loop, &steps[i], CATEGORY_COMPUTE, loop->slow_category,
                              (uint64_t)((double)over_ns * explained_share));
    }
    loop->slow_code_ns = loop->totals.categories_ns[loop->slow_category] - before_ns;
    move_stacks(loop, loop->slow_category, &pair.more, &loop->slow_code, model_work,
                loop->slow_code_ns);
}

/*
 * It is not known which steps ran the code outside the model, so the same share of every step's
 * compute is moved.
 */
static void explain_code_outside_model(struct loop_summary *loop)
{
    CLEANUP(step_group_deinit) struct step_group remaining_compute = {.steps = 1};
    struct extra_code *code = &loop->outside_model;

    time_totals_merge(&remaining_compute.stacks,
                      &loop->by_category[CATEGORY_COMPUTE].views[BY_PYTHON_STACK]);
    time_totals_finish(&remaining_compute.stacks);
    find_lines_outside_model(&loop->unnamed, &remaining_compute.stacks, &code->lines);
    if (!code->lines.entries)
        return;
    code->step_ns = loop->totals.categories_ns[CATEGORY_COMPUTE];
    double share =
        step_time_ns(&remaining_compute, code, 0, ANY_ACTIVITY) / fmax((double)code->step_ns, 1);

    for (size_t i = loop->uncounted_steps; i < loop->steps.count; i++) {
        struct step *step = &loop->steps.items[i];

        loop_summary_move(
            loop, step, CATEGORY_COMPUTE, CATEGORY_OUTSIDE_MODEL,
            (uint64_t)llround(share * (double)step_category_ns(step, CATEGORY_COMPUTE)));
    }
    move_stacks(loop, CATEGORY_OUTSIDE_MODEL, &remaining_compute, code, ANY_ACTIVITY,
                loop->totals.categories_ns[CATEGORY_OUTSIDE_MODEL]);
    code->step_ns = loop->totals.categories_ns[CATEGORY_OUTSIDE_MODEL] / loop->totals.steps;
}

/*
 * Whether this is evaluation in several rounds, with training between them. Each round may use
 * different data, so the steps cannot be compared.
 */
static bool is_in_rounds(const struct loop_summary *loop)
{
    uint64_t span_ns = period_length(loop_summary_period(loop));

    return loop->loop->is_evaluation && sub_sat(span_ns, loop->length_ns) > span_ns / MINOR_DIVISOR;
}

void explain_uneven_steps(struct loop_summary *loop)
{
    if (loop->totals.steps && !is_in_rounds(loop)) {
        explain_growth(loop);
        explain_slow_steps(loop);
        explain_code_outside_model(loop);
    }
    unnamed_compute_deinit(&loop->unnamed);
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        cause_totals_finish(&loop->by_category[category]);
    for (size_t i = 0; i < loop->groups.by_length.count; i++)
        step_group_merge(&loop->compute, &loop->groups.by_length.items[i]);
    time_totals_finish(&loop->compute.stacks);
    step_groups_deinit(&loop->groups);
}
