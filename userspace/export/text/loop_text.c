// SPDX-License-Identifier: BSD-2-Clause
/* Prints one loop: its verdict, its time by category with evidence, and the remedies. */
#include "export/text/loop_text.h"

#include "analyze/findings/compute.h"
#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/names.h"
#include "analyze/findings/thin_sample.h"
#include "analyze/findings/timed_steps.h"
#include "analyze/replay/wording.h"
#include "base/text.h"
#include "export/text/gpu_text.h"
#include "export/text/phases_text.h"
#include "export/text/terminal.h"

#define BAR_CELLS 7
#define MAX_FINDINGS_WITH_REMEDIES 3

static const struct finding *find_finding(const finding_list *list, const struct loop_summary *loop,
                                          enum category category)
{
    vector_for_each (finding, list)
        if (finding->loop == loop && finding->cause == category && !finding->is_first_batch)
            return finding;
    return NULL;
}

static const struct finding *first_finding(const struct summary *summary,
                                           const struct loop_summary *loop)
{
    vector_for_each (finding, &summary->findings)
        if (finding->loop == loop)
            return finding;
    return NULL;
}

static bool is_hung(const struct summary *summary, const struct loop_summary *loop)
{
    vector_for_each (hang, &summary->hangs)
        if (hang->stuck->pid == loop->loop->thread->pid)
            return true;
    return false;
}

/* Whether the loop's section also describes the whole run: its length and its other phases. */
static bool reports_whole_run(const struct summary *summary, const struct loop_summary *loop)
{
    return loop == summary->loops.items && !summary->picks_steps &&
           !scope_has_many_jobs(summary->model->recording.settings.scope);
}

/* Returns a new string such as " It could be 2.4x faster.", or "" if no gain can be stated. */
static char *describe_potential(const char *lead_in, double speedup)
{
    if (speedup < 1.005)
        return copy_string("");
    return format_string(" %s %sx faster.", lead_in, format_speedup(speedup).text);
}

static void print_ok(FILE *out, const struct summary *summary, const struct loop_summary *loop)
{
    struct short_text lost = format_share(loop->lost_ns, loop->totals.whole_ns);
    AUTO_FREE char *gain = describe_potential("Without it the loop would be", loop->speedup);
    uint64_t run_ns = period_length(summary->model->recording.period);
    bool is_minor_part_of_run =
        reports_whole_run(summary, loop) && summary->loops.count == 1 && summary->phases.count &&
        summary->phases.items[0].kind == RUN_STARTUP && loop_summary_covered_ns(loop) < run_ns / 2;

    /* The verdict on a job that hangs is HANG, however well it ran until then. */
    if (is_hung(summary, loop))
        print_wrapped(out, "", "Until it hung, %s of the loop was lost.", lost.text);
    else if (!loop->loop->is_evaluation || loop == summary->loops.items)
        print_wrapped(out, "", "OK: %s of the loop is lost.%s%s%s", lost.text, gain,
                      is_gpu_bound(&loop->totals) ? " The job is GPU-bound." : "",
                      is_minor_part_of_run ? " But most of this run is outside the loop." : "");
}

/*
 * Returns a new string that says why the verdict is UNSURE, or NULL.
 * Unexplained time is reported separately.
 */
static char *describe_unsure_reason(const struct summary *summary, const struct loop_summary *loop)
{
    if (loop->verdict == VERDICT_UNSURE && loop->killed_worker)
        return describe_killed_worker(loop);
    if (is_sample_too_thin(&summary->model->recording, loop))
        return describe_thin_sample(&summary->model->recording, loop);
    if (loop->has_unseen_gpu)
        return describe_unseen_gpu(summary->model, loop);
    if (loop->verdict == VERDICT_UNSURE && is_slow_without_detail(loop))
        return describe_slow_without_detail(loop);
    return NULL;
}

static void print_verdict(FILE *out, const struct summary *summary, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const struct finding *first = first_finding(summary, loop);
    uint64_t unknown_ns = unexplained_ns(&summary->model->recording, totals);
    AUTO_FREE char *gain = describe_potential(
        detects_anomalies(loop) ? "It could be at least" : "It could be", loop->speedup);
    AUTO_FREE char *unsure_reason = describe_unsure_reason(summary, loop);

    if (unsure_reason)
        print_wrapped(out, "", "UNSURE: %s", unsure_reason);
    else if (loop->verdict == VERDICT_SLOW)
        print_wrapped(out, "", "SLOW: %s of the loop is lost.%s",
                      format_share(loop->lost_ns, totals->whole_ns).text, gain);
    else if (first && first->is_first_batch)
        print_wrapped(out, "", "STALLS: the first batch takes %s, which is %s of the loop.",
                      format_duration(first->lost_ns).text,
                      format_share(first->lost_ns, first->whole_ns).text);
    else if (first)
        print_wrapped(out, "", "STALLS: %s of the loop %s, in a few long stalls.",
                      format_share(first->lost_ns, first->whole_ns).text,
                      category_info[first->cause].phrase);
    else if (loop->verdict == VERDICT_OK)
        print_ok(out, summary, loop);
    if (loop->verdict != VERDICT_OK && unknown_ns >= totals->whole_ns / MINOR_DIVISOR)
        print_wrapped(out, "", "UNSURE: %s of the loop could not be explained.",
                      format_share(unknown_ns, totals->whole_ns).text);
}

/*
 * Prints up to `max_lines` lines: the first beside `lead`, and the rest beneath. A line that starts
 * with a space continues the line before it. If not all lines fit, continuation lines are the first
 * to be left out.
 */
static void print_evidence(FILE *out, const char *lead, const struct evidence *evidence,
                           size_t max_lines)
{
    AUTO_FREE char *margin = format_string("%*s", (int)text_columns(lead), "");
    size_t count = evidence->lines.count, spare_lines = max_lines, shown = 0;

    vector_for_each (line, &evidence->lines)
        if (**line != ' ')
            spare_lines = sub_sat(spare_lines, 1);
    for (size_t i = 0; i < count && shown < max_lines; i++) {
        const char *line = evidence->lines.items[i];

        if (*line == ' ') {
            if (!spare_lines)
                continue;
            spare_lines--;
        }
        print_wrapped(out, shown++ ? margin : lead, "%s", line);
    }
    if (!shown)
        print_wrapped(out, lead, "%s", "");
}

static void print_category(FILE *out, const struct summary *summary,
                           const struct loop_summary *loop, enum category category,
                           enum text_detail detail, int key_columns)
{
    /*
     * The maximum lines of evidence: for the loop's first finding, other findings, and small
     * causes.
     */
    static const struct {
        size_t first, other, minor;
    } line_limits[] = {
        [DETAIL_FULL] = {SIZE_MAX, 6, 2},
        [DETAIL_LESS] = {8, 3, 2},
        [DETAIL_LITTLE] = {6, 2, 1},
        [DETAIL_MINIMAL] = {3, 1, 0},
    };
    const struct finding *finding = find_finding(&summary->findings, loop, category);
    const struct finding *minor = find_finding(&summary->minor, loop, category);
    uint64_t time_ns = loop->totals.categories_ns[category];
    CLEANUP(evidence_deinit) struct evidence plain = {0};
    AUTO_FREE char *bar = draw_bar(out, (double)time_ns / (double)loop->totals.whole_ns, BAR_CELLS);
    AUTO_FREE char *lead =
        format_string("%8s/step  %s  %-*s  ", format_duration(time_ns / loop->totals.steps).text,
                      bar, key_columns, category_info[category].key);

    if (finding) {
        bool is_small = time_ns < loop->totals.whole_ns / MINOR_DIVISOR / 2;
        size_t max_lines = is_small ? line_limits[detail].minor : line_limits[detail].other;

        if (finding == first_finding(summary, loop))
            max_lines = line_limits[detail].first;
        print_evidence(out, lead, &finding->evidence, max_lines);
    } else if (minor) {
        print_evidence(out, lead, &minor->evidence, line_limits[detail].minor);
    } else {
        if (category == CATEGORY_COMPUTE)
            describe_compute(loop, &plain);
        else if (strcmp(category_info[category].label, category_info[category].key) != 0)
            evidence_add(&plain, "%s", category_info[category].label);
        print_evidence(out, lead, &plain, line_limits[detail].other);
    }
}

static bool is_listed_category(const struct summary *summary, const struct loop_summary *loop,
                               enum category category)
{
    return has_percent(loop->totals.categories_ns[category], loop->totals.whole_ns,
                       LISTED_PERCENT) ||
           find_finding(&summary->findings, loop, category);
}

/*
 * Sorts by time, longest first. If the verdict is STALLS or worse, causes precede other categories.
 */
static int compare_categories(const void *left, const void *right, void *context)
{
    const struct loop_summary *loop = context;
    enum category a = *(const enum category *)left, b = *(const enum category *)right;

    if (loop->verdict >= VERDICT_STALLS && is_cause(a) != is_cause(b))
        return COMPARE(is_cause(b), is_cause(a));
    if (loop->totals.categories_ns[a] != loop->totals.categories_ns[b])
        return COMPARE(loop->totals.categories_ns[b], loop->totals.categories_ns[a]);
    return COMPARE(a, b);
}

static void print_categories(FILE *out, const struct summary *summary,
                             const struct loop_summary *loop, enum text_detail detail)
{
    enum category listed[CATEGORY_COUNT];
    size_t count = 0, key_columns = 0;

    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (is_listed_category(summary, loop, category)) {
            listed[count++] = category;
            key_columns = max_u64(key_columns, strlen(category_info[category].key));
        }
    }
    qsort_r(listed, count, sizeof(*listed), compare_categories, (void *)loop);
    for (size_t i = 0; i < count; i++)
        print_category(out, summary, loop, listed[i], detail, (int)key_columns);
}

/* If much of the time is unexplained, the training thread's own waits are the only clue. */
static void print_longest_wait(FILE *out, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;

    if (!loop->waits.count ||
        totals->categories_ns[CATEGORY_UNKNOWN] < totals->whole_ns / MINOR_DIVISOR)
        return;
    const struct step_wait *wait = &loop->waits.items[0];
    AUTO_FREE char *where = describe_wait(wait->syscall, wait->resource);

    print_wrapped(out, "", "The training thread waits longest %s: %s a step.", where,
                  format_duration(wait->blocked_ns / totals->steps).text);
}

static void print_remedy(FILE *out, const char *lead, const struct remedy *remedy)
{
    AUTO_FREE char *gain = describe_gain(remedy->gain);

    if (remedy->gain.speedup <= 0)
        print_wrapped(out, lead, "%s", remedy->change);
    else if (remedy->is_setting)
        print_wrapped(out, lead, "%s: %s%s%s", remedy->change, gain,
                      remedy->assumption ? ", if " : "", remedy->assumption ?: "");
    else
        print_wrapped(out, lead, "%s Up to %sx faster.", remedy->change,
                      format_speedup(remedy->gain.speedup).text);
}

/*
 * Prints the remedies of the largest findings, the best first. Each remedy is printed only once,
 * although several causes in one data loader can have the same remedy.
 */
static void print_remedies(FILE *out, const struct summary *summary,
                           const struct loop_summary *loop, enum text_detail detail)
{
    CLEANUP(string_pool_deinit) struct string_pool printed = {0};
    const struct finding *first = first_finding(summary, loop);
    remedy_list remedies = {0};
    size_t advised = 0;

    vector_for_each (finding, &summary->findings) {
        if (finding->loop != loop || finding->lost_ns < first->lost_ns / 5 ||
            advised++ >= (detail == DETAIL_MINIMAL ? 1 : MAX_FINDINGS_WITH_REMEDIES))
            continue;
        vector_for_each (remedy, &finding->remedies)
            insert_by_gain(&remedies, *remedy);
    }
    vector_for_each (remedy, &remedies) {
        if (!intern_lookup(&printed, remedy->change))
            print_remedy(out, printed.strings.count ? "     " : "Try: ", remedy);
        intern(&printed, remedy->change);
    }
    if (first && !remedies.count)
        print_wrapped(out, "", "%s", first->advice);
    vector_deinit(&remedies);
}

static void print_warm_up(FILE *out, const struct summary *summary, const struct loop_summary *loop,
                          enum text_detail detail)
{
    struct verdict_context context = summary_verdict_context(summary);
    CLEANUP(finding_deinit) struct finding finding = {0};
    const struct finding *first = first_finding(summary, loop);

    if (!describe_long_warm_up(&context, loop, &finding))
        return;
    AUTO_FREE char *steps = format_string("%zu steps take", loop->warm_up_steps);

    print_wrapped(out, "", "The first %s %s, of which %s is %s%s",
                  loop->warm_up_steps == 1 ? "step takes" : steps,
                  format_duration(loop_summary_warm_up_ns(loop)).text,
                  format_duration(finding.lost_ns).text, category_info[finding.cause].key,
                  first && first->is_first_batch ? ":" : ".");
    if (first && first->is_first_batch)
        print_evidence(out, "     ", &finding.evidence, detail <= DETAIL_LESS ? SIZE_MAX : 3);
}

static void print_how_measured(FILE *out, const struct summary *summary,
                               const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    AUTO_FREE char *text = format_string(
        "The steps (%s) cover %s of the run.", step_method_info[loop->loop->method].label,
        format_share(loop_summary_covered_ns(loop), period_length(summary->model->recording.period))
            .text);
    AUTO_FREE char *input =
        format_string("Getting the batch takes %s of the loop.",
                      format_share(totals->input_ns, totals->input_length_ns).text);
    AUTO_FREE char *uncounted =
        format_string(loop->uncounted_steps == loop->warm_up_steps
                          ? "The first %s steps are left out."
                          : "The %s steps before the daemon's detailed capture are left out.",
                      format_count(loop->uncounted_steps).text);

    if (recording_is_sampled(&summary->model->recording))
        text_append(&text, " ", "The times by cause are sampled.");
    text_append(&text, " ",
                totals->input_length_ns ? input : "Nothing marks the fetch of a batch.");
    if (loop->uncounted_steps)
        text_append(&text, " ",
                    loop->uncounted_steps == 1 ? "The first step is left out." : uncounted);
    AUTO_FREE char *timed = format_string(
        "The verdict is on the %s steps that have detail. The other %s take %s on average.",
        format_count(totals->steps).text, format_count(loop->timed.count).text,
        format_duration(loop->timed.whole_ns / max_u64(loop->timed.count, 1)).text);

    if (loop->timed.count)
        text_append(&text, " ", timed);
    print_wrapped(out, "", "%s", text);
}

void print_loop_in_brief(FILE *out, const char *title, const struct summary *summary,
                         const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    uint64_t gap_ns = (totals->whole_ns - totals->length_ns) / totals->steps;
    bool has_gaps = has_percent(gap_ns, totals->whole_ns / totals->steps, LISTED_PERCENT);
    AUTO_FREE char *run =
        reports_whole_run(summary, loop) ? describe_run(summary) : copy_string(":");
    AUTO_FREE char *gap = format_string(", and %s between steps", format_duration(gap_ns).text);
    bool is_evaluation = loop->loop->is_evaluation && loop != summary->loops.items;
    uint64_t steps = loop->steps.count + loop->timed.count;

    print_wrapped(out, "", "%s%s %s %sstep%s %s (mean %s, median %s%s)", title, run,
                  format_count(steps).text, is_evaluation ? "evaluation " : "",
                  steps == 1 ? "" : "s", format_duration(loop_summary_covered_ns(loop)).text,
                  format_duration(totals->length_ns / totals->steps).text,
                  format_duration(totals->median_ns).text, has_gaps ? gap : "");
    print_verdict(out, summary, loop);
}

void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop, enum text_detail detail)
{
    print_loop_in_brief(out, title, summary, loop);
    print_categories(out, summary, loop, detail);
    print_longest_wait(out, loop);
    print_warm_up(out, summary, loop, detail);
    print_remedies(out, summary, loop, detail);
    if (reports_whole_run(summary, loop))
        print_phases(out, summary);
    print_how_measured(out, summary, loop);
    print_loop_gpu(out, loop);
}
