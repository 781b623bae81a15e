// SPDX-License-Identifier: BSD-2-Clause
/*
 * Measures both runs step by step, and compares their categories, activities, names and start-ups.
 */
#include "analyze/diff/comparison.h"

#include <math.h>

#include "analyze/diff/stable_names.h"
#include "analyze/flames/flames.h"
#include "analyze/summary/warnings.h"
#include "base/hash.h"

#define MIN_CHANGE 0.02 /* the smallest change that counts, as a share of the longer step */
#define MAX_NAMES 32768 /* for each name_kind, in each run */
/*
 * A single long stall makes the confidence interval very wide, so a change by this factor always
 * counts.
 */
#define OBVIOUS_CHANGE_FACTOR 3
/*
 * Unexplained time, or a change in the time spent in other loops, gets a warning if it is at least
 * this share of a step.
 */
#define NOTABLE_SHARE 0.1

struct name_entry {
    const char *key;
    struct named_change named;
    struct series series[SIDES];
    uint64_t example_ns[SIDES]; /* the length of the sample that gave named.examples */
    UT_hash_handle hh;
};

/* A frame or a resource of the run that is being read. */
struct subject {
    const void *key;
    struct name_entry *entry; /* NULL if the table of names was full */
    const char *full_name;
    UT_hash_handle hh;
};

struct measurements {
    struct comparison *comparison;
    struct series steps[SIDES];
    struct series categories[SIDES][CATEGORY_COUNT];
    struct series activities[SIDES][ACTIVITIES];
    struct series gaps[SIDES];
    struct name_entry *entries[NAME_KINDS];

    enum side side;
    struct subject *subjects;
    const struct step *step;
    struct series_weights weights; /* for `step` */
};

static void measurements_deinit(struct measurements *measurements)
{
    for (size_t kind = 0; kind < NAME_KINDS; kind++)
        hash_destroy(measurements->entries[kind], free);
}

static char *full_frame_name(const struct flame_frame *frame)
{
    if (!frame->file)
        return copy_string(frame->function);
    return format_string("%s (%s)", frame->function,
                         frame->is_user_defined ? basename(frame->file) : frame->file);
}

static const struct subject *subject_of(struct measurements *measurements, enum name_kind kind,
                                        const void *key)
{
    struct string_pool *strings = &measurements->comparison->strings;
    struct subject *subject = hash_ensure(measurements->subjects, key);

    if (subject->full_name)
        return subject;
    AUTO_FREE char *full = kind == NAMED_FUNCTIONS ? full_frame_name(key) : copy_string(key);
    AUTO_FREE char *stable = kind == NAMED_FUNCTIONS ? stable_function(key) : stable_resource(key);
    const char *name = intern(strings, stable);

    subject->full_name = intern(strings, full);
    /* BEFORE is read first and may fill MAX_NAMES entries, so the limit doubles for AFTER. */
    if (HASH_COUNT(measurements->entries[kind]) < MAX_NAMES * (measurements->side + 1U))
        subject->entry = hash_ensure(measurements->entries[kind], name);
    else
        subject->entry = hash_find(measurements->entries[kind], name);
    return subject;
}

static void add_to_name(struct measurements *measurements, enum name_kind kind, const void *key,
                        uint64_t time_ns)
{
    const struct subject *subject = key ? subject_of(measurements, kind, key) : NULL;
    struct name_entry *entry = subject ? subject->entry : NULL;
    enum side side = measurements->side;

    if (!entry)
        return;
    series_add(&entry->series[side], &measurements->weights, (double)time_ns);
    entry->named.has_many[side] |=
        entry->named.examples[side] && entry->named.examples[side] != subject->full_name;
    if (time_ns > entry->example_ns[side]) {
        entry->example_ns[side] = time_ns;
        entry->named.examples[side] = subject->full_name;
    }
}

static void add_sample(void *context, const struct flame_sample *sample)
{
    struct measurements *measurements = context;
    enum side side = measurements->side;
    const struct loop_summary *loop = measurements->comparison->runs[side].loop;
    const struct step *first = loop_summary_first_counted(loop);

    if (sample->loop != loop || sample->step < first)
        return;
    if (measurements->step != sample->step)
        measurements->weights =
            series_weights_of((size_t)(sample->step - first), loop->totals.steps);
    measurements->step = sample->step;
    series_add(&measurements->steps[side], &measurements->weights, (double)sample->time_ns);
    series_add(&measurements->categories[side][sample->cause], &measurements->weights,
               (double)sample->time_ns);
    series_add(&measurements->activities[side][sample->activity], &measurements->weights,
               (double)sample->time_ns);
    if (sample->is_between_steps)
        series_add(&measurements->gaps[side], &measurements->weights, (double)sample->time_ns);
    add_to_name(measurements, NAMED_FUNCTIONS, flame_site(sample->stack), sample->time_ns);
    add_to_name(measurements, NAMED_RESOURCES, sample->resource, sample->time_ns);
}

static struct error *measure(struct measurements *measurements, enum side side)
{
    const struct compared_run *run = &measurements->comparison->runs[side];
    AUTO_FLAME_TABLE struct flame_table table = {0};

    measurements->side = side;
    struct error *error =
        run->loop ? flames_read(&run->summary, run->reader, &table, add_sample, measurements)
                  : NULL;

    hash_destroy(measurements->subjects, free);
    return error;
}

static size_t fewer_steps(const struct comparison *comparison)
{
    return min_u64(comparison->runs[BEFORE].loop->totals.steps,
                   comparison->runs[AFTER].loop->totals.steps);
}

/* A series is NULL if it was not measured. */
static struct change change_of(const struct comparison *comparison, const struct series *before,
                               const struct series *after)
{
    const struct series *series[SIDES] = {before, after};
    struct change change = {.is_measured = {[BEFORE] = before != NULL, [AFTER] = after != NULL}};
    double step_ns = fmax(comparison->step.ns[BEFORE].value, comparison->step.ns[AFTER].value);

    for (enum side side = 0; side < SIDES; side++) {
        if (!series[side])
            continue;
        change.ns[side] = estimate_mean(series[side], comparison->runs[side].loop->totals.steps);
        change.ns[side].low = fmax(change.ns[side].low, 0);
    }
    if (!is_in_both(&change))
        return change;
    change.difference_ns = estimate_difference(before, after, fewer_steps(comparison));
    change.has_changed = estimate_sign(change.difference_ns) &&
                         fabs(change.difference_ns.value) >= MIN_CHANGE * step_ns;
    return change;
}

static void classify_step_change(struct comparison *comparison, const struct series steps[SIDES])
{
    struct change *step = &comparison->step;

    *step = change_of(comparison, comparison->runs[BEFORE].loop ? &steps[BEFORE] : NULL,
                      comparison->runs[AFTER].loop ? &steps[AFTER] : NULL);
    if (is_in_both(step)) {
        struct estimate growth =
            estimate_growth(&steps[BEFORE], &steps[AFTER], fewer_steps(comparison));

        comparison->growth = growth;
        step->difference_ns.low = growth.low * step->ns[BEFORE].value;
        step->difference_ns.high = growth.high * step->ns[BEFORE].value;
        step->has_changed =
            estimate_sign(growth) ||
            (growth.has_interval && fabs(log1p(growth.value)) >= log(OBVIOUS_CHANGE_FACTOR));
    }
    if (comparison->runs[AFTER].hang)
        comparison->verdict = CHANGE_HANG;
    else if (!comparison->growth.has_interval)
        comparison->verdict = CHANGE_UNSURE;
    else if (!step->has_changed)
        comparison->verdict = CHANGE_SAME;
    else if (comparison->growth.value > 0)
        comparison->verdict = CHANGE_SLOWER;
    else
        comparison->verdict = CHANGE_FASTER;
}

static void compare_categories(struct comparison *comparison,
                               const struct measurements *measurements)
{
    unsigned sources[SIDES] = {data_sources_of(&comparison->runs[BEFORE]),
                               data_sources_of(&comparison->runs[AFTER])};
    double sign = comparison->step.has_changed ? COMPARE(comparison->growth.value, 0) : 0;
    double max_ns = 0;

    comparison->has_same_data_sources =
        sources[BEFORE] && sources[AFTER] &&
        !((sources[BEFORE] ^ sources[AFTER]) & (DATA_THREADS | DATA_GPU));
    comparison->cause = CATEGORY_COUNT;
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        const struct series *series[SIDES];
        struct change *change = &comparison->categories[category];

        for (enum side side = 0; side < SIDES; side++) {
            series[side] = &measurements->categories[side][category];
            bool has_time = series[side]->sums[0] != 0; /* sums[0] is the mean */

            if (!has_time && !(sources[side] & category_info[category].data_sources))
                series[side] = NULL;
        }
        *change = change_of(comparison, series[BEFORE], series[AFTER]);
        change->has_changed &= comparison->has_same_data_sources;
        /* If the category that changed most was measured in only one run, no cause is named. */
        double moved_ns = sign * (change->ns[AFTER].value - change->ns[BEFORE].value);

        if (comparison->has_same_data_sources && moved_ns > max_ns) {
            max_ns = moved_ns;
            comparison->cause = is_in_both(change) ? category : CATEGORY_COUNT;
        }
    }
}

/*
 * If no forward or backward pass was seen, a time of 0 for the forward, backward or optimiser
 * activity means that it was not measured. The report follows the same rule.
 */
static bool is_activity_measured(const struct compared_run *run, enum activity activity)
{
    if (!run->loop)
        return false;
    const uint64_t *times_ns = run->loop->activities_ns;

    if (times_ns[activity])
        return true;
    if (ACTIVITY_BIT(activity) & MODEL_ACTIVITIES)
        return times_ns[ACTIVITY_FORWARD] || times_ns[ACTIVITY_BACKWARD];
    return run->loop->compute.samples ||
           (activity == ACTIVITY_INPUT && run->loop->totals.input_length_ns);
}

static void compare_activities(struct comparison *comparison,
                               const struct measurements *measurements)
{
    const struct compared_run *runs = comparison->runs;

    for (enum activity activity = 0; activity < ACTIVITIES; activity++) {
        const struct series *series[SIDES] = {NULL, NULL};

        for (enum side side = 0; side < SIDES; side++)
            if (is_activity_measured(&runs[side], activity))
                series[side] = &measurements->activities[side][activity];
        comparison->activities[activity] = change_of(comparison, series[BEFORE], series[AFTER]);
        comparison->activities[activity].has_changed &= comparison->has_same_data_sources;
    }
    comparison->between_steps =
        change_of(comparison, runs[BEFORE].loop ? &measurements->gaps[BEFORE] : NULL,
                  runs[AFTER].loop ? &measurements->gaps[AFTER] : NULL);
}

static int compare_most_changed_first(const void *left, const void *right)
{
    const struct named_change *a = left, *b = right;
    int order = COMPARE(fabs(b->change.difference_ns.value), fabs(a->change.difference_ns.value));

    return order ?: strcmp(a->name, b->name);
}

static void compare_names(struct comparison *comparison, const struct measurements *measurements,
                          enum name_kind kind)
{
    hash_for_each (entry, measurements->entries[kind]) {
        entry->named.name = entry->key;
        entry->named.change = change_of(comparison, &entry->series[BEFORE], &entry->series[AFTER]);
        if (entry->named.change.has_changed)
            vector_push(&comparison->names[kind], entry->named);
    }
    vector_sort(&comparison->names[kind], compare_most_changed_first);
}

static struct error *check_steps(const struct compared_run *run)
{
    if (run->loop)
        return NULL;
    AUTO_FREE char *missed = run->summary.model ? describe_steps_missed(&run->summary) : NULL;

    if (missed)
        return error_new("%s: %s", run->name, missed);
    return error_new("%s has no steps to compare (`stallplane report` on it says why)", run->name);
}

/* Ignores directories and lines, since the runs may come from different checkouts. */
static bool is_same_top_function(const struct top_function *a, const struct top_function *b)
{
    if (!a->frame || !b->frame)
        return a->activity == b->activity;
    return strcmp(a->frame->function, b->frame->function) == 0 &&
           strcmp(basename(a->frame->file ?: ""), basename(b->frame->file ?: "")) == 0;
}

/*
 * An upper bound on a function's time. If the list is full and lacks the function, the function
 * took at most as long as the list's last entry.
 */
static uint64_t max_time_in(const struct top_functions *top, const struct top_function *function)
{
    for (size_t i = 0; i < top->count; i++)
        if (is_same_top_function(&top->items[i], function))
            return top->items[i].time_ns;
    return top->count == TOP_FUNCTIONS ? top->items[TOP_FUNCTIONS - 1].time_ns : 0;
}

/* Either phase may be NULL. The caller frees the result's `function`. */
static struct startup_change compare_startups(const struct run_phase *before,
                                              const struct run_phase *after)
{
    struct startup_change change = {0};

    if (!before || !after)
        return change;
    bool has_grown = period_length(after->period) > period_length(before->period);
    const struct run_phase *longer = has_grown ? after : before;
    const struct run_phase *shorter = has_grown ? before : after;
    uint64_t change_ns = period_length(longer->period) - period_length(shorter->period);
    /* The largest growth of one function so far. Growth up to the initial value is ignored. */
    uint64_t max_ns = change_ns / MINOR_DIVISOR;
    const struct top_function *top_function = NULL;

    change.has_changed = change_ns >= STALL_NS &&
                         has_percent(change_ns, period_length(longer->period), SLOW_PERCENT);
    for (size_t i = 0; change.has_changed && i < longer->top.count; i++) {
        const struct top_function *function = &longer->top.items[i];
        uint64_t more_ns = sub_sat(function->time_ns, max_time_in(&shorter->top, function));

        if (more_ns > max_ns) {
            max_ns = more_ns;
            top_function = function;
        }
    }
    if (top_function) {
        change.function = describe_top_function(top_function);
        change.function_ns = has_grown ? (double)max_ns : -(double)max_ns;
    }
    return change;
}

#define warn(comparison, ...) vector_push(&(comparison)->warnings, format_string(__VA_ARGS__))

static void warn_of_run(struct comparison *comparison, enum side side)
{
    const struct compared_run *run = &comparison->runs[side];
    const char *name = side == BEFORE ? "BEFORE" : "AFTER";

    if (!run->is_complete)
        warn(comparison, "%s is incomplete: only the steps that it holds are compared.", name);
    vector_for_each (reason, &run->set.unread)
        warn(comparison, "Left out of %s: %s.", name, *reason);
    if (side == BEFORE && run->hang)
        warn(comparison, "BEFORE has a hang, which is in none of its steps: %s.", run->hang);
    if (!run->loop)
        return;
    const struct loop_totals *totals = &run->loop->totals;
    size_t ranks = run->joined->job ? run->joined->job->ranks.count : 1;
    size_t others = sub_sat(compared_ranks(run)->loops.count, ranks);

    if (others)
        warn(comparison, "%s has %zu more loop%s, which %s not compared.", name, others,
             others == 1 ? "" : "s", others == 1 ? "is" : "are");
    if ((double)totals->categories_ns[CATEGORY_UNKNOWN] >= NOTABLE_SHARE * (double)totals->whole_ns)
        warn(comparison, "%s of the step time of %s could not be explained.",
             format_share(totals->categories_ns[CATEGORY_UNKNOWN], totals->whole_ns).text, name);
}

/* The mean time per step that was spent in other loops, and so is not part of this loop's steps. */
static double other_loops_ns_per_step(const struct comparison *comparison, enum side side)
{
    const struct loop_summary *loop = comparison->runs[side].loop;
    const struct step *first = loop_summary_first_counted(loop);
    uint64_t from_ns = loop->uncounted_steps ? first[-1].period.end_ns : first->period.start_ns;
    uint64_t elapsed_ns = sub_sat(vector_last(&loop->steps)->period.end_ns, from_ns);

    return fmax((double)elapsed_ns / (double)loop->totals.steps - comparison->step.ns[side].value,
                0);
}

static void warn_of_comparison(struct comparison *comparison)
{
    const struct compared_run *before = &comparison->runs[BEFORE],
                              *after = &comparison->runs[AFTER];

    warn_of_run(comparison, BEFORE);
    warn_of_run(comparison, AFTER);
    if (!before->loop || !after->loop)
        return;
    double other_loops_ns[SIDES] = {other_loops_ns_per_step(comparison, BEFORE),
                                    other_loops_ns_per_step(comparison, AFTER)};

    if (before->joined->method != after->joined->method ||
        before->joined->is_evaluation != after->joined->is_evaluation)
        warn(comparison,
             "The steps were found in different ways (%s, then %s), so a step may not be the same "
             "work in both.",
             step_method_info[before->joined->method].label,
             step_method_info[after->joined->method].label);
    if (!comparison->has_same_data_sources)
        warn(comparison,
             "One run saw threads or a GPU that the other did not, so time may have moved between "
             "categories with no change in the job. Record both runs in the same way.");
    if (fabs(other_loops_ns[AFTER] - other_loops_ns[BEFORE]) >=
        NOTABLE_SHARE * comparison->step.ns[BEFORE].value)
        warn(comparison, "Time in other loops, which is not counted, went from %s to %s a step.",
             format_duration((uint64_t)other_loops_ns[BEFORE]).text,
             format_duration((uint64_t)other_loops_ns[AFTER]).text);
}

static struct expected_change predict_change(const struct compared_run runs[SIDES])
{
    struct expected_change expected = {0};

    if (!runs[BEFORE].loop || !runs[AFTER].loop)
        return expected;
    const struct replay_check *before = replay_check(runs[BEFORE].loop->replay);
    const struct replay_check *after = replay_check(runs[AFTER].loop->replay);

    expected.change.sets_workers =
        before->has_input && after->has_input && before->workers != after->workers;
    expected.change.workers = after->workers;
    if (before->cpus > 0 && fabs(after->cpus - before->cpus) > 0.005)
        expected.change.cpus = after->cpus;
    expected.has_changed = expected.change.sets_workers || expected.change.cpus > 0;
    if (expected.has_changed)
        expected.prediction = replay_predict(runs[BEFORE].loop->replay, &expected.change);
    return expected;
}

struct error *comparison_make(struct comparison *comparison)
{
    struct compared_run *runs = comparison->runs;
    CLEANUP(measurements_deinit) struct measurements measurements = {.comparison = comparison};
    struct error *error = choose_compared_loops(runs);

    if (error)
        return error;
    for (enum side side = 0; side < SIDES && !runs[AFTER].hang; side++) {
        error = check_steps(&runs[side]);
        if (error)
            return error;
    }
    for (enum side side = 0; side < SIDES; side++) {
        error = measure(&measurements, side);
        if (error)
            return error;
    }
    classify_step_change(comparison, measurements.steps);
    compare_categories(comparison, &measurements);
    compare_activities(comparison, &measurements);
    comparison->startup = compare_startups(runs[BEFORE].startup, runs[AFTER].startup);
    comparison->expected = predict_change(runs);
    for (enum name_kind kind = 0; kind < NAME_KINDS && comparison->has_same_data_sources; kind++)
        compare_names(comparison, &measurements, kind);
    warn_of_comparison(comparison);
    return NULL;
}

void comparison_deinit(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDES; side++) {
        summary_deinit(&comparison->runs[side].summary);
        capture_set_deinit(&comparison->runs[side].set);
        free(comparison->runs[side].hang);
    }
    free(comparison->startup.function);
    for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
        vector_deinit(&comparison->names[kind]);
    vector_for_each (warning, &comparison->warnings)
        free(*warning);
    vector_deinit(&comparison->warnings);
    string_pool_deinit(&comparison->strings);
}
