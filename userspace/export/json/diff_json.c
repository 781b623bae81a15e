// SPDX-License-Identifier: BSD-2-Clause
/* Writes the result of `stallplane diff` as JSON. */
#include "export/diff.h"

#include <math.h>

#include "export/json/json_values.h"
#include "export/json/report_json.h"
#include "export/json/what_if_json.h"

#define MAX_NAMES_PER_KIND 20
#define MAX_NS 9e18 /* just under INT64_MAX */

static json_t *nanoseconds(double time_ns)
{
    return json_integer(llround(fmax(fmin(time_ns, MAX_NS), -MAX_NS)));
}

static json_t *estimate_json(bool is_measured, struct estimate estimate, json_t *(*convert)(double))
{
    if (!is_measured)
        return json_null();
    return OBJECT({"value", convert(estimate.value)},
                  {"low", estimate.has_interval ? convert(estimate.low) : json_null()},
                  {"high", estimate.has_interval ? convert(estimate.high) : json_null()});
}

/* Adds the change's fields to `object`, and returns `object`. */
static json_t *with_change(json_t *object, const struct change *change)
{
    json_object_update_new(
        object,
        OBJECT(
            {"before_ns",
             estimate_json(change->is_measured[BEFORE], change->ns[BEFORE], nanoseconds)},
            {"after_ns", estimate_json(change->is_measured[AFTER], change->ns[AFTER], nanoseconds)},
            {"change_ns", estimate_json(is_in_both(change), change->difference_ns, nanoseconds)},
            {"changed", json_boolean(change->has_changed)}));
    return object;
}

static json_t *loop_json(const struct compared_run *run)
{
    const struct rank_loop *joined = run->joined;

    if (!run->loop)
        return json_null();
    return OBJECT({"host", text(joined->host)}, {"title", text(joined->title)},
                  {"pid", number(joined->pid)},
                  {"rank", measured(joined->has_rank, joined->rank.rank)},
                  {"source", text(step_method_info[joined->method].source)},
                  {"steps", number(run->loop->totals.steps)},
                  {"mean_ns", number(run->loop->totals.length_ns / run->loop->totals.steps)},
                  {"median_ns", number(run->loop->totals.median_ns)},
                  {"verdict", text(verdict_keys[run->loop->verdict])},
                  {"lost_share", share(run->loop->lost_ns, run->loop->totals.whole_ns)},
                  {"coverage", share(loop_summary_covered_ns(run->loop),
                                     period_length(run->summary.model->recording.period))});
}

static json_t *run_json(const struct compared_run *run)
{
    return OBJECT({"run", text(run->name)}, {"complete", json_boolean(run->is_complete)},
                  {"verdict", text(verdict_keys[run->verdict])}, {"hang", text(run->hang)},
                  {"phases", describe_phases(&run->summary)}, {"loop", loop_json(run)});
}

static json_t *startup_length(const struct compared_run *run)
{
    return run->startup ? number(period_length(run->startup->period)) : json_null();
}

static json_t *startup_json(const struct comparison *comparison)
{
    const struct startup_change *change = &comparison->startup;

    return OBJECT(
        {"before_ns", startup_length(&comparison->runs[BEFORE])},
        {"after_ns", startup_length(&comparison->runs[AFTER])},
        {"changed", json_boolean(change->has_changed)}, {"function", text(change->function)},
        {"function_change_ns", change->function ? nanoseconds(change->function_ns) : json_null()});
}

static json_t *prediction_json(const struct comparison *comparison)
{
    const struct expected_change *expected = &comparison->expected;
    const struct what_if *change = &expected->change;

    if (!expected->has_changed)
        return json_null();
    json_t *object = OBJECT({"workers", measured(change->sets_workers, change->workers)},
                            {"cpus", change->cpus > 0 ? json_real(change->cpus) : json_null()},
                            {"measured", json_real(comparison_speedup(comparison))});

    json_object_update_new(object, describe_prediction(&expected->prediction));
    return object;
}

static void add_change(json_t *changes, const char *key, const struct change *change)
{
    if (took_time(change))
        json_object_set_new(changes, key, with_change(json_object(), change));
}

static json_t *activities_json(const struct comparison *comparison)
{
    json_t *activities = json_object();

    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        add_change(activities, activity_names[activity], &comparison->activities[activity]);
    return activities;
}

static json_t *categories_json(const struct comparison *comparison)
{
    json_t *categories = json_object();

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        add_change(categories, category_info[category].key, &comparison->categories[category]);
    return categories;
}

static json_t *names_json(const struct comparison *comparison, enum name_kind kind)
{
    json_t *names = comparison->has_same_data_sources ? json_array() : json_null();

    for (size_t i = 0; i < comparison->names[kind].count && i < MAX_NAMES_PER_KIND; i++) {
        const struct named_change *named = &comparison->names[kind].items[i];

        json_array_append_new(names,
                              with_change(OBJECT({"name", text(named->name)},
                                                 {"before_name", text(named->examples[BEFORE])},
                                                 {"after_name", text(named->examples[AFTER])}),
                                          &named->change));
    }
    return names;
}

static json_t *fail_over_json(const struct comparison *comparison, const double *limit_percent)
{
    if (!limit_percent)
        return json_null();
    return OBJECT({"percent", json_real(*limit_percent)},
                  {"exceeded", comparison_inconclusive_reason(comparison, *limit_percent)
                                   ? json_null()
                                   : json_boolean(comparison_exceeds(comparison, *limit_percent))});
}

void diff_write_json(const struct comparison *comparison, const double *limit_percent, FILE *out)
{
    static const char *const verdicts[] = {
        [CHANGE_SAME] = "same",     [CHANGE_FASTER] = "faster", [CHANGE_SLOWER] = "slower",
        [CHANGE_UNSURE] = "unsure", [CHANGE_HANG] = "hang",
    };
    json_t *warnings = json_array();

    vector_for_each (warning, &comparison->warnings)
        json_array_append_new(warnings, text(*warning));
    json_t *document = OBJECT(
        {"format", number(DIFF_FORMAT)}, {"verdict", text(verdicts[comparison->verdict])},
        {"cause",
         text(comparison->cause < CATEGORY_COUNT ? category_info[comparison->cause].key : NULL)},
        {"fail_over", fail_over_json(comparison, limit_percent)},
        {"confidence", json_real(CONFIDENCE)},
        {"growth", estimate_json(is_in_both(&comparison->step), comparison->growth, json_real)},
        {"before", run_json(&comparison->runs[BEFORE])},
        {"after", run_json(&comparison->runs[AFTER])},
        {"step", with_change(json_object(), &comparison->step)},
        {"parts", categories_json(comparison)}, {"activities", activities_json(comparison)},
        {"between_steps", with_change(json_object(), &comparison->between_steps)},
        {"startup", startup_json(comparison)}, {"prediction", prediction_json(comparison)},
        {"functions", names_json(comparison, NAMED_FUNCTIONS)},
        {"resources", names_json(comparison, NAMED_RESOURCES)}, {"warnings", warnings});

    json_dumpf(document, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fputc('\n', out);
    json_decref(document);
}
