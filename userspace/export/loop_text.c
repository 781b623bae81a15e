// SPDX-License-Identifier: BSD-2-Clause
#include "export/loop_text.h"

#include "analyze/findings/describe.h"
#include "base/units.h"
#include "export/gpu_text.h"
#include "export/terminal.h"

#define BAR_CELLS 12
#define DETAIL_LEAD "                             " /* as wide as a part's time and bar */
#define MAX_ADVISED 2
#define SHOWN_FRACTION 100
#define UNSURE_FRACTION 10

static const struct finding *next_finding(const struct summary *summary,
                                          const struct loop_summary *loop,
                                          const struct finding *after)
{
    vector_for_each (finding, &summary->findings)
        if (finding->loop == loop && (!after || finding > after))
            return finding;
    return NULL;
}

static uint64_t time_of_part(const struct loop_summary *loop, enum part part)
{
    return loop->totals.parts_ns[part] + loop->blames[part].between_steps_ns;
}

static void print_verdict(FILE *out, const struct summary *summary, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const struct finding *first = next_finding(summary, loop, NULL);
    /* Another profiler's file never says more of input than that it was waited for. */
    bool is_imported = summary->model->recording.settings.imported_from;
    uint64_t unexplained_ns =
        totals->parts_ns[PART_UNKNOWN] + (is_imported ? 0 : totals->parts_ns[PART_INPUT]);
    bool is_unsure = unexplained_ns >= totals->length_ns / UNSURE_FRACTION;
    struct short_text unexplained = format_share(unexplained_ns, totals->length_ns);

    if (first)
        print_wrapped(out, "", "%s: %s of step time %s.", first->is_rare ? "STALLS" : "SLOW",
                      format_share(first->lost_ns, first->whole_ns).text,
                      part_words[first->cause].verdict);
    else if (!is_unsure && !loop->loop->is_evaluation)
        print_line(out, "OK: nothing on the host holds these steps up.");
    if (is_unsure)
        print_wrapped(out, "", "UNSURE: %s of step time could not be explained.", unexplained.text);
}

/* With no fetch marked, slow input may pass for compute. The job's author will know by the names.
 */
static void print_compute_sites(FILE *out, const struct blame *blame)
{
    struct site sites[MAX_SITES];
    size_t count = find_sites(&blame->views[BY_PYTHON_STACK], false, sites);

    for (size_t i = 0; i < count && sites[i].time_ns >= blame->lost_ns / UNSURE_FRACTION; i++) {
        AUTO_FREE char *place = describe_frame(sites[i].frame);

        print_wrapped(out, DETAIL_LEAD, "%s, %s", place,
                      format_share(sites[i].time_ns, blame->lost_ns).text);
    }
}

static void print_part(FILE *out, const struct summary *summary, const struct loop_summary *loop,
                       enum part part, uint64_t whole_ns)
{
    const struct finding *finding = NULL;
    uint64_t time_ns = time_of_part(loop, part);

    while ((finding = next_finding(summary, loop, finding)) && finding->cause != part)
        continue;
    if (!finding && (!time_ns || time_ns < whole_ns / SHOWN_FRACTION))
        return;
    AUTO_FREE char *bar = draw_bar(out, (double)time_ns / (double)whole_ns, BAR_CELLS);
    AUTO_FREE char *lead =
        format_string("%8s/step  %s  ", format_duration(time_ns / loop->totals.steps).text, bar);

    print_wrapped(out, lead, "%s", part_words[part].label);
    for (size_t i = 0; finding && i < finding->evidence.lines.count; i++)
        print_wrapped(out, DETAIL_LEAD, "%s", finding->evidence.lines.items[i]);
    if (part == PART_COMPUTE && !loop->totals.input_length_ns)
        print_compute_sites(out, &loop->blames[part]);
}

/* The most time first. */
static void print_parts(FILE *out, const struct summary *summary, const struct loop_summary *loop)
{
    bool is_printed[PARTS] = {false};
    uint64_t whole_ns = 0;

    for (enum part part = 0; part < PARTS; part++)
        whole_ns += time_of_part(loop, part);
    for (size_t i = 0; i < PARTS; i++) {
        enum part most = PARTS;

        for (enum part part = 0; part < PARTS; part++)
            if (!is_printed[part] &&
                (most == PARTS || time_of_part(loop, part) > time_of_part(loop, most)))
                most = part;
        is_printed[most] = true;
        print_part(out, summary, loop, most, whole_ns);
    }
}

/* With much unexplained, the thread's own waits are all that there is to go on. */
static void print_longest_wait(FILE *out, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;

    if (!loop->waits.count || totals->parts_ns[PART_UNKNOWN] < totals->length_ns / UNSURE_FRACTION)
        return;
    const struct step_wait *wait = &loop->waits.items[0];
    AUTO_FREE char *where = describe_wait(wait->syscall, wait->resource);

    print_wrapped(out, "", "The training thread waits longest %s: %s a step.", where,
                  format_duration(wait->blocked_ns / totals->steps).text);
}

static void print_advice(FILE *out, const char *lead, const struct finding *finding)
{
    double speedup = finding_best_speedup(finding);

    if (speedup > 0)
        print_wrapped(out, lead, "%s At best %.*fx faster.", finding->advice, 1 + (speedup < 1.1),
                      speedup);
    else
        print_wrapped(out, lead, "%s", finding->advice);
}

static void print_input_share(FILE *out, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const char *warm_up = loop->uncounted_steps == 1 ? " The first step is left out." : "";

    if (totals->input_length_ns)
        print_line(out, "Getting the batch takes %s of step time.%s",
                   format_share(totals->input_ns, totals->input_length_ns).text, warm_up);
    else
        print_line(out, "Nothing marks the fetch of a batch.%s", warm_up);
    if (loop->uncounted_steps > 1)
        print_line(out, "The %s steps before the daemon's closer look are left out.",
                   format_count(loop->uncounted_steps).text);
}

void print_loop_in_brief(FILE *out, const char *title, const struct summary *summary,
                         const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    bool is_evaluation = loop->loop->is_evaluation && loop->loop->method != METHOD_TORCH_EVALUATION;

    print_wrapped(out, "", "%s: %s step%s (%s%s), mean %s, median %s", title,
                  format_count(loop->steps.count).text, loop->steps.count == 1 ? "" : "s",
                  method_words[loop->loop->method].label, is_evaluation ? " evaluation" : "",
                  format_duration(totals->length_ns / totals->steps).text,
                  format_duration(totals->median_ns).text);
    print_verdict(out, summary, loop);
}

void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop)
{
    const struct finding *finding = next_finding(summary, loop, NULL);

    print_loop_in_brief(out, title, summary, loop);
    print_parts(out, summary, loop);
    print_longest_wait(out, loop);
    for (size_t i = 0; finding && i < MAX_ADVISED;
         i++, finding = next_finding(summary, loop, finding))
        print_advice(out, i ? "Then: " : "Try: ", finding);
    print_input_share(out, loop);
    print_loop_gpu(out, &loop->totals);
}
