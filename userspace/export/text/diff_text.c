// SPDX-License-Identifier: BSD-2-Clause
/* Writes the result of `stallplane diff` as text. */
#include "export/diff.h"

#include <ctype.h>
#include <math.h>

#include "analyze/replay/wording.h"
#include "base/text.h"
#include "export/text/terminal.h"

#define ROW_FORMAT "%-16s%17s%17s%9s  %s%s"
#define MAX_NAMED 5            /* the limit on functions listed, and separately on resources */
#define MIN_SHARE_OF_STEP 0.01 /* a row is shown if it exceeds this fraction in either run */
#define RUN_TO_RUN_NOISE 0.1   /* two runs of one program often differ by up to this fraction */
#define MAX_NAME_BYTES 66
#define EXPONENT_THRESHOLD 1e6 /* numbers this large are printed with an exponent */

/* The whole table uses one unit, so that its numbers are easy to compare. */
struct scale {
    const char *unit;
    double unit_ns;
    int decimals;
};

static double longer_step_ns(const struct comparison *comparison)
{
    return fmax(comparison->step.ns[BEFORE].value, comparison->step.ns[AFTER].value);
}

static struct scale choose_scale(double step_ns)
{
    struct scale scale = {.unit = "us", .unit_ns = MICROSECOND};

    if (step_ns >= 10 * SECOND)
        scale = (struct scale){.unit = "s", .unit_ns = SECOND};
    else if (step_ns >= MILLISECOND)
        scale = (struct scale){.unit = "ms", .unit_ns = MILLISECOND};
    if (step_ns < 10 * scale.unit_ns)
        scale.decimals = 2;
    else if (step_ns < 1000 * scale.unit_ns)
        scale.decimals = 1;
    return scale;
}

/* Includes the sign, unless the value rounds to 0. */
static struct short_text format_signed(double value, int decimals)
{
    struct short_text out;

    if (fabs(value) >= EXPONENT_THRESHOLD)
        snprintf(out.text, sizeof(out.text), "%+.0e", value);
    else if (round(value * pow(10, decimals)) == 0)
        snprintf(out.text, sizeof(out.text), "%.*f", decimals, 0.0);
    else
        snprintf(out.text, sizeof(out.text), "%+.*f", decimals, value);
    return out;
}

static struct short_text format_percent(double fraction)
{
    /* Only a percentage that rounds to less than 10 gets a decimal. */
    return format_signed(100 * fraction, fabs(fraction) < 0.0995 ? 1 : 0);
}

static struct short_text format_time(double time_ns)
{
    return format_duration((uint64_t)fmin(round(fabs(time_ns)), (double)INT64_MAX));
}

static void print_cause(FILE *out, const struct comparison *comparison)
{
    if (comparison->cause == CATEGORY_COUNT)
        return;
    const struct category_info *info = &category_info[comparison->cause];
    double change_ns = comparison->categories[comparison->cause].difference_ns.value;
    AUTO_FREE char *label =
        strcmp(info->key, info->label) ? format_string(" (%s)", info->label) : NULL;

    print_wrapped(out, "", "The largest part of that is %s%s: %s a step %s.", info->key,
                  label ?: "", format_time(change_ns).text, change_ns > 0 ? "more" : "less");
}

static void print_verdict(FILE *out, const struct comparison *comparison)
{
    static const char *const leads[] = {
        [CHANGE_SAME] = "SAME: ", [CHANGE_FASTER] = "FASTER: ", [CHANGE_SLOWER] = "SLOWER: "};
    struct estimate growth = comparison->growth;
    struct short_text before = format_time(comparison->step.ns[BEFORE].value);
    struct short_text after = format_time(comparison->step.ns[AFTER].value);

    if (comparison->verdict == CHANGE_HANG) {
        print_wrapped(out, "HANG: ", "in AFTER, %s.", comparison->runs[AFTER].hang);
    } else if (comparison->verdict == CHANGE_UNSURE) {
        print_wrapped(
            out, "UNSURE: ", "a step went from %s to %s, but one step is too few to measure noise.",
            before.text, after.text);
    } else {
        print_wrapped(out, leads[comparison->verdict],
                      "a step went from %s to %s: %s%% (%s%% to %s%%)%s.", before.text, after.text,
                      format_percent(growth.value).text, format_percent(growth.low).text,
                      format_percent(growth.high).text,
                      comparison->verdict == CHANGE_SAME ? ", within the noise" : "");
        print_cause(out, comparison);
        if (comparison->verdict != CHANGE_SAME && !estimate_sign(growth))
            print_line(out,
                       "The interval is wide, but the change is too large to dismiss as noise.");
        if (comparison->verdict != CHANGE_SAME && fabs(growth.value) < RUN_TO_RUN_NOISE)
            print_line(out,
                       "Two runs of one program can differ this much. Repeat them to be sure.");
    }
}

static void print_fail_over_result(FILE *out, const struct comparison *comparison, double percent)
{
    if (comparison->verdict == CHANGE_HANG)
        print_line(out, "FAIL: a hang exceeds any limit.");
    else if (comparison_exceeds(comparison, percent))
        print_line(out, "FAIL: the slowdown is over the limit of %g%%, and beyond the noise.",
                   percent);
    else if (comparison_inconclusive_reason(comparison, percent))
        print_wrapped(out, "FAIL: ", "checking the limit needs %s.",
                      comparison_inconclusive_reason(comparison, percent));
    else if (100 * comparison->growth.high > percent && comparison->growth.has_interval)
        print_wrapped(
            out, "PASS: ", "not shown to be over the limit of %g%%; record more steps to be sure.",
            percent);
    else if (comparison->growth.has_interval)
        print_line(out, "PASS: within the limit of %g%%.", percent);
}

static struct short_text format_mean(const struct change *change, enum side side,
                                     struct scale scale)
{
    struct estimate mean = change->ns[side];
    struct short_text out = {"not measured"};

    if (change->is_measured[side] && mean.has_interval)
        snprintf(out.text, sizeof(out.text), "%.*f +-%5.*f", scale.decimals,
                 mean.value / scale.unit_ns, scale.decimals,
                 (mean.high - mean.value) / scale.unit_ns);
    else if (change->is_measured[side])
        snprintf(out.text, sizeof(out.text), "%.*f", scale.decimals, mean.value / scale.unit_ns);
    return out;
}

static void print_row(FILE *out, const char *name, const struct change *change, struct scale scale)
{
    struct estimate difference = change->difference_ns;
    struct short_text none = {""};
    AUTO_FREE char *interval =
        difference.has_interval
            ? format_string("%s to %s",
                            format_signed(difference.low / scale.unit_ns, scale.decimals).text,
                            format_signed(difference.high / scale.unit_ns, scale.decimals).text)
            : NULL;
    AUTO_FREE char *row = format_string(
        ROW_FORMAT, name, format_mean(change, BEFORE, scale).text,
        format_mean(change, AFTER, scale).text,
        (is_in_both(change) ? format_signed(difference.value / scale.unit_ns, scale.decimals)
                            : none)
            .text,
        interval ?: "", change->has_changed ? " *" : "");

    for (char *end = strchr(row, '\0'); end > row && end[-1] == ' ';)
        *--end = '\0';
    print_line(out, "%s", row);
}

static int compare_largest_change_first(const void *left, const void *right)
{
    const struct change *a = *(const struct change *const *)left;
    const struct change *b = *(const struct change *const *)right;
    double a_change_ns = fabs(a->ns[AFTER].value - a->ns[BEFORE].value);
    double b_change_ns = fabs(b->ns[AFTER].value - b->ns[BEFORE].value);

    return COMPARE(b_change_ns, a_change_ns) ?: COMPARE(a, b);
}

static bool is_shown(const struct comparison *comparison, const struct change *change)
{
    return change->ns[BEFORE].value > MIN_SHARE_OF_STEP * comparison->step.ns[BEFORE].value ||
           change->ns[AFTER].value > MIN_SHARE_OF_STEP * comparison->step.ns[AFTER].value;
}

/* Activities divide up the same time as the categories, but need not add up to a whole step. */
static void print_activities(FILE *out, const struct comparison *comparison, struct scale scale)
{
    const struct {
        const char *name;
        const struct change *change;
    } rows[] = {
        {"  forward", &comparison->activities[ACTIVITY_FORWARD]},
        {"  backward", &comparison->activities[ACTIVITY_BACKWARD]},
        {"  optimizer", &comparison->activities[ACTIVITY_OPTIMIZER]},
        {"  between steps", &comparison->between_steps},
    };
    size_t shown = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        if (!is_shown(comparison, rows[i].change))
            continue;
        if (!shown++)
            print_line(out, "of all that");
        print_row(out, rows[i].name, rows[i].change, scale);
    }
}

static void print_table(FILE *out, const struct comparison *comparison, struct scale scale)
{
    AUTO_FREE char *heading = format_string("%s a step", scale.unit);
    const struct change *categories[CATEGORY_COUNT];

    fputc('\n', out);
    print_line(out, ROW_FORMAT, heading, "before", "after", "change", "95% interval", "");
    print_row(out, "step", &comparison->step, scale);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        categories[category] = &comparison->categories[category];
    qsort(categories, CATEGORY_COUNT, sizeof(const struct change *), compare_largest_change_first);
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        AUTO_FREE char *name =
            format_string("  %s", category_info[categories[i] - comparison->categories].key);

        if (is_shown(comparison, categories[i]))
            print_row(out, name, categories[i], scale);
    }
    print_activities(out, comparison, scale);
}

static void print_prediction(FILE *out, const struct comparison *comparison)
{
    const struct expected_change *expected = &comparison->expected;

    if (!expected->has_changed)
        return;
    AUTO_FREE char *change = describe_change(&expected->change);
    AUTO_FREE char *gain = describe_gain(expected->prediction.gain);

    if (expected->prediction.obstacle)
        print_wrapped(out, "", "AFTER has %s. That cannot be predicted from BEFORE: %s.", change,
                      expected->prediction.obstacle);
    else
        print_wrapped(out, "", "AFTER has %s. Predicted from BEFORE: %s. Measured: %sx.", change,
                      gain, format_speedup(comparison_speedup(comparison)).text);
}

static void print_startup(FILE *out, const struct comparison *comparison)
{
    const struct startup_change *change = &comparison->startup;

    if (!change->has_changed)
        return;
    AUTO_FREE char *where =
        change->function
            ? format_string(": %s %s in %s", format_time(change->function_ns).text,
                            change->function_ns > 0 ? "more" : "less", change->function)
            : NULL;

    print_wrapped(out, "", "Start-up went from %s to %s%s.",
                  format_duration(period_length(comparison->runs[BEFORE].startup->period)).text,
                  format_duration(period_length(comparison->runs[AFTER].startup->period)).text,
                  where ?: "");
}

/* Returns the name. For a group of similar names, returns "EXAMPLE and others like it". */
static char *describe_name(const struct named_change *named)
{
    enum side side = named->change.difference_ns.value > 0 ? AFTER : BEFORE;
    AUTO_FREE char *safe = text_for_terminal(named->examples[side]);
    AUTO_FREE char *example = text_abbreviate(safe, MAX_NAME_BYTES);

    return named->has_many[side] ? format_string("%s and others like it", example) : take(example);
}

static void print_names(FILE *out, const struct comparison *comparison, enum name_kind kind,
                        struct scale scale)
{
    size_t count = comparison->names[kind].count;

    if (count)
        fprintf(out, "\n%s that changed, in %s a step:\n",
                kind == NAMED_FUNCTIONS ? "Functions" : "Resources", scale.unit);
    for (size_t i = 0; i < count && i < MAX_NAMED; i++) {
        const struct named_change *named = &comparison->names[kind].items[i];
        AUTO_FREE char *name = describe_name(named);
        AUTO_FREE char *lead = format_string(
            "%9s  ",
            format_signed(named->change.difference_ns.value / scale.unit_ns, scale.decimals).text);

        print_wrapped(out, lead, "%s", name);
    }
    if (count > MAX_NAMED)
        print_line(out, "%11sand %zu more", "", count - MAX_NAMED);
}

/* Returns a new string such as "SLOW, with 58% of the loop lost; start-up 21 s". */
static char *describe_run_verdict(const struct compared_run *run)
{
    char *text = format_string("%s, with %s of the loop lost", verdict_keys[run->verdict],
                               format_share(run->loop->lost_ns, run->loop->totals.whole_ns).text);

    for (char *letter = text; *letter != ','; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (run->startup)
        text_append(&text, "; start-up ",
                    format_duration(period_length(run->startup->period)).text);
    return text;
}

static void print_run(FILE *out, const char *lead, const struct compared_run *run)
{
    const struct rank_loop *joined = run->joined;
    AUTO_FREE char *safe = text_for_terminal(run->name),
                   *name = text_abbreviate(safe, MAX_NAME_BYTES);

    if (!run->loop) {
        print_wrapped(out, lead, "%s: no steps", name);
        return;
    }
    const struct loop_totals *totals = &run->loop->totals;
    AUTO_FREE char *verdict = describe_run_verdict(run);
    AUTO_FREE char *rank =
        joined->has_rank ? format_string(" of rank %u", joined->rank.rank) : NULL;
    const char *which_steps = "";

    if (run->loop->uncounted_steps > 1 && run->loop->uncounted_steps == run->loop->warm_up_steps)
        which_steps = " after the warm-up";
    else if (run->loop->uncounted_steps > 1)
        which_steps = " in the detailed capture";
    else if (run->loop->uncounted_steps)
        which_steps = " after the first";
    print_wrapped(out, lead, "%s: %s step%s%s (%s)%s, median %s", name,
                  format_count(totals->steps).text, totals->steps == 1 ? "" : "s", rank ?: "",
                  step_method_info[joined->method].label, which_steps,
                  format_duration(totals->median_ns).text);
    print_wrapped(out, "        ", "%s", verdict);
}

void diff_write_text(const struct comparison *comparison, const double *limit_percent, FILE *out)
{
    struct scale scale = choose_scale(longer_step_ns(comparison));

    print_verdict(out, comparison);
    if (limit_percent)
        print_fail_over_result(out, comparison, *limit_percent);
    print_prediction(out, comparison);
    print_startup(out, comparison);
    if (longer_step_ns(comparison) > 0)
        print_table(out, comparison, scale);
    for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
        print_names(out, comparison, kind, scale);
    fputc('\n', out);
    print_run(out, "Before: ", &comparison->runs[BEFORE]);
    print_run(out, "After:  ", &comparison->runs[AFTER]);
    vector_for_each (warning, &comparison->warnings)
        print_wrapped(out, "Warning: ", "%s", *warning);
}
