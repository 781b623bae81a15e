// SPDX-License-Identifier: BSD-2-Clause
/* Reduces a run's summary to what the metrics and the log need. */
#include "daemon/monitor/process_result.h"

#include "analyze/hangs/hang_evidence.h"
#include "analyze/summary/summary.h"
#include "base/text.h"

/* process_result.latest covers a loop's last few seconds, and at least its last few steps. */
#define LATEST_NS (3 * SECOND)
#define LATEST_STEPS 4
#define HEADLINE_EVIDENCE_LINES 3

static void add_step(struct stall_profile *profile, const struct summary *summary,
                     const struct loop_summary *loop, const struct step *step)
{
    step_window_add_step(&profile->steps, step_whole_period(step), step_input_ns(step));
    vector_for_each (finding, &summary->findings)
        if (finding->loop == loop && (!finding->is_rare || finding_affects_step(finding, step)))
            profile->lost_ns[finding->cause] += step_category_ns(step, finding->cause);
}

static void add_loop(struct process_result *result, const struct summary *summary,
                     const struct loop_summary *loop)
{
    const struct step *last = vector_last(&loop->steps);

    for (const struct step *step = loop_summary_first_counted(loop); step <= last; step++) {
        add_step(&result->whole, summary, loop, step);
        if (last - step < LATEST_STEPS || step->period.end_ns + LATEST_NS > last->period.end_ns)
            add_step(&result->latest, summary, loop, step);
    }
    result->verdict = loop->verdict;
    result->lost_share = (double)loop->lost_ns / (double)max_u64(loop->totals.whole_ns, 1);
    result->first_step_ns = loop_summary_first_counted(loop)->period.start_ns;
    result->gpu_observed_ns = loop->totals.gpu_length_ns;
    result->gpu_idle_ns = sub_sat(loop->totals.gpu_length_ns, loop->totals.gpu.busy_ns);
}

static enum category category_named(const char *key)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (strcmp(category_info[category].key, key) == 0)
            return category;
    return CATEGORY_UNKNOWN;
}

struct process_result process_result_of(const struct summary *summary, uint32_t pid)
{
    struct process_result result = {.pid = pid};

    vector_for_each (loop, &summary->loops)
        if (loop->loop->thread->pid == pid && !loop->loop->is_evaluation &&
            !result.whole.steps.steps)
            add_loop(&result, summary, loop);
    vector_for_each (hang, &summary->hangs) {
        if (hang->stuck->pid == pid && !result.is_hung) {
            result.is_hung = true;
            result.hang_cause = category_named(hang->info->key);
        }
    }
    return result;
}

static char *describe_loop(const char *finding, const struct loop_summary *loop)
{
    return format_string("%s (%s: %s lost in all)", finding, verdict_keys[loop->verdict],
                         format_share(loop->lost_ns, loop->totals.whole_ns).text);
}

static char *describe_finding(const struct finding *finding)
{
    AUTO_FREE char *words =
        format_string("%s of step time %s", format_share(finding->lost_ns, finding->whole_ns).text,
                      category_info[finding->cause].phrase);

    return describe_loop(words, finding->loop);
}

char *summary_headline(const struct summary *summary, bool hides_evidence)
{
    const struct finding *finding = summary->findings.items;
    const struct hang *hang = summary->hangs.items;

    if (!summary->hangs.count && !summary->findings.count)
        return summary->loops.count ? describe_loop("no cause found", summary->loops.items)
                                    : copy_string("no steps found");
    if (hides_evidence && summary->hangs.count)
        return format_string("the job hangs, with the cause %s", hang->info->key);
    if (hides_evidence)
        return describe_finding(finding);
    const struct evidence *evidence = summary->hangs.count ? &hang->evidence : &finding->evidence;
    char *headline = summary->hangs.count ? describe_hang(hang) : describe_finding(finding);

    for (size_t i = 0; i < evidence->lines.count && i < HEADLINE_EVIDENCE_LINES; i++) {
        const char *line = evidence->lines.items[i];
        size_t indent = strspn(line, " "); /* an indented line continues the one before */

        text_append(&headline, indent ? ", " : "; ", line + indent);
    }
    return headline;
}
