// SPDX-License-Identifier: BSD-2-Clause
#include "export/diff.h"

#include <math.h>

#include "export/json_values.h"

#define MAX_NAMED 20
#define LARGEST_NS 9e18

static json_t *nanoseconds(double time_ns)
{
    return json_integer(llround(fmax(fmin(time_ns, LARGEST_NS), -LARGEST_NS)));
}

static json_t *estimate_json(bool is_measured, struct estimate estimate, json_t *(*convert)(double))
{
    if (!is_measured)
        return json_null();
    return OBJECT({"value", convert(estimate.value)},
                  {"low", estimate.has_interval ? convert(estimate.low) : json_null()},
                  {"high", estimate.has_interval ? convert(estimate.high) : json_null()});
}

/* Adds to the object, and returns it. */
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
    const struct rank_loop *loop = run->joined;

    if (!run->loop)
        return json_null();
    return OBJECT({"host", text(loop->host)}, {"title", text(loop->title)},
                  {"pid", number(loop->pid)}, {"rank", measured(loop->has_rank, loop->rank.rank)},
                  {"source", text(method_words[loop->method].source)},
                  {"steps", number(run->loop->totals.steps)},
                  {"mean_ns", number(run->loop->totals.length_ns / run->loop->totals.steps)},
                  {"median_ns", number(run->loop->totals.median_ns)});
}

static json_t *run_json(const struct compared_run *run)
{
    return OBJECT({"run", text(run->name)}, {"complete", json_boolean(run->is_complete)},
                  {"hang", text(run->hang)}, {"loop", loop_json(run)});
}

static json_t *parts_json(const struct comparison *comparison)
{
    json_t *parts = json_object();

    for (enum part part = 0; part < PARTS; part++) {
        const struct change *change = &comparison->parts[part];

        if (change->ns[BEFORE].value > 0 || change->ns[AFTER].value > 0)
            json_object_set_new(parts, part_words[part].key, with_change(json_object(), change));
    }
    return parts;
}

static json_t *names_json(const struct comparison *comparison, enum name_kind kind)
{
    json_t *names = comparison->has_names ? json_array() : json_null();

    for (size_t i = 0; i < comparison->names[kind].count && i < MAX_NAMED; i++) {
        const struct named_change *named = &comparison->names[kind].items[i];

        json_array_append_new(names,
                              with_change(OBJECT({"name", text(named->name)},
                                                 {"before_name", text(named->examples[BEFORE])},
                                                 {"after_name", text(named->examples[AFTER])}),
                                          &named->change));
    }
    return names;
}

static json_t *gate_json(const struct comparison *comparison, const double *limit_percent)
{
    if (!limit_percent)
        return json_null();
    return OBJECT({"percent", json_real(*limit_percent)},
                  {"exceeded", comparison->verdict == CHANGE_UNSURE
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
    json_t *root = OBJECT(
        {"format", number(DIFF_FORMAT)}, {"verdict", text(verdicts[comparison->verdict])},
        {"cause", text(comparison->cause < PARTS ? part_words[comparison->cause].key : NULL)},
        {"fail_over", gate_json(comparison, limit_percent)}, {"confidence", json_real(CONFIDENCE)},
        {"growth", estimate_json(is_in_both(&comparison->step), comparison->growth, json_real)},
        {"before", run_json(&comparison->runs[BEFORE])},
        {"after", run_json(&comparison->runs[AFTER])},
        {"step", with_change(json_object(), &comparison->step)}, {"parts", parts_json(comparison)},
        {"functions", names_json(comparison, NAMED_FUNCTIONS)},
        {"resources", names_json(comparison, NAMED_RESOURCES)}, {"warnings", warnings});

    json_dumpf(root, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fputc('\n', out);
    json_decref(root);
}
