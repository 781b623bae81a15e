// SPDX-License-Identifier: BSD-2-Clause
/* Prints a distributed job's verdict, its table of ranks and its NCCL groups. */
#include "export/text/ranks_text.h"

#include "analyze/ranks/communication.h"
#include "analyze/ranks/straggler_evidence.h"
#include "base/text.h"
#include "export/text/loop_text.h"
#include "export/text/terminal.h"

#define MAX_ROWS 8
#define HOST_COLUMNS 16
#define SHOWN_GROUPS 3

/*
 * Returns the rank that loses the most time: to a straggler if `by_straggler`, or else to its own
 * finding. Returns NULL if no rank loses any.
 */
static const struct rank_loop *rank_losing_most(const struct rank_job *job, bool by_straggler)
{
    const struct rank_loop *worst = NULL;
    uint64_t max_ns = 0;

    vector_for_each (loop, &job->ranks) {
        uint64_t lost_ns =
            by_straggler ? (*loop)->waits.straggler.lost_ns : (*loop)->own.finding.lost_ns;

        if (lost_ns > max_ns) {
            worst = *loop;
            max_ns = lost_ns;
        }
    }
    return worst;
}

/*
 * Returns the rank that waits most for a straggler. Returns NULL if no rank waits, or if some
 * rank's own finding costs over twice as much, so that waiting is not the job's main problem.
 */
static const struct rank_loop *main_waiter(const struct rank_job *job)
{
    const struct rank_loop *waiter = rank_losing_most(job, true),
                           *slow_rank = rank_losing_most(job, false);

    /* A pipeline bubble is there by design, so a straggler is reported ahead of a bubble. */
    if (!waiter || !slow_rank || slow_rank->own.finding.cause == CATEGORY_PIPELINE_BUBBLE)
        return waiter;
    return slow_rank->own.finding.lost_ns / 2 > waiter->waits.straggler.lost_ns ? NULL : waiter;
}

const struct rank_loop *rank_to_show(const struct rank_job *job)
{
    const struct rank_loop *waiter = main_waiter(job);

    if (!waiter && job->slow_link.rank)
        return job->slow_link.rank;
    if (!waiter)
        return rank_losing_most(job, false) ?: job->ranks.items[0];
    const struct delay *delay = waiter->waits.main_delay;
    const struct rank_loop *straggler = delay->straggler;
    bool straggler_has_evidence =
        straggler->own.finding.lost_ns && straggler->own.finding.cause == delay->cause;

    /* Show the straggler only if its own finding explains the delay. */
    return straggler_has_evidence && !is_lateness_shared(waiter) ? straggler : waiter;
}

static void print_heading(FILE *out, const struct rank_job *job)
{
    const struct rank_loop *reference = job->reference;
    CLEANUP(string_pool_deinit) struct string_pool hosts = {0};

    vector_for_each (loop, &job->ranks)
        intern_id(&hosts, (*loop)->host ?: "");
    print_wrapped(out, "", "%s: %s ranks on %s host%s, %s step%s (%s), mean %s",
                  reference->title ?: "recording", format_count(job->ranks.count).text,
                  format_count(hosts.strings.count).text, hosts.strings.count == 1 ? "" : "s",
                  format_count(reference->steps.count).text, reference->steps.count == 1 ? "" : "s",
                  step_method_info[reference->method].label,
                  format_duration(reference->totals.length_ns / reference->totals.steps).text);
}

static void print_straggler(FILE *out, const char *lead, const struct rank_loop *waiter)
{
    AUTO_FREE char *name = name_rank(waiter->waits.main_delay->straggler);
    AUTO_FREE char *why = describe_lateness(waiter->waits.main_delay);

    print_wrapped(out, lead, "%s%s of step time waits for %s. Cause: %s.",
                  waiter->job->ranks.count > 2 ? "up to " : "",
                  format_share(waiter->waits.waited_ns, waiter->waits.shared_ns).text,
                  is_lateness_shared(waiter) ? "one rank after another" : name, why);
}

static void print_ok(FILE *out, const struct rank_job *job)
{
    const struct rank_loop *waiter = NULL;

    vector_for_each (loop, &job->ranks)
        if ((*loop)->waits.main_delay &&
            (!waiter || (*loop)->waits.waited_ns > waiter->waits.waited_ns))
            waiter = *loop;
    if (waiter)
        print_straggler(out, "OK: ", waiter);
    else
        print_wrapped(out, "", "OK: none of these ranks holds the others up.%s",
                      is_gpu_bound(&job->reference->totals) ? " The job is GPU-bound." : "");
}

static void print_verdict(FILE *out, const struct rank_job *job, bool has_hung)
{
    const struct rank_loop *waiter = main_waiter(job), *slow_rank = rank_losing_most(job, false);
    uint64_t unknown_ns = 0, whole_ns = 0;
    size_t ranks_without_collectives = 0, unsure_ranks = 0;

    vector_for_each (loop, &job->ranks) {
        if (!has_seen_collectives(*loop))
            ranks_without_collectives++;
        if ((*loop)->own.verdict == VERDICT_UNSURE)
            unsure_ranks++;
        unknown_ns += (*loop)->totals.categories_ns[CATEGORY_UNKNOWN];
        whole_ns += (*loop)->totals.whole_ns;
    }
    AUTO_FREE char *name = slow_rank ? name_rank(slow_rank) : NULL;
    AUTO_FREE char *link = job->slow_link.group ? describe_slow_link(&job->slow_link) : NULL;

    if (waiter)
        print_straggler(out, waiter->waits.straggler.is_rare ? "STALLS: " : "SLOW: ", waiter);
    else if (slow_rank && category_info[slow_rank->own.finding.cause]
                              .is_in_collective) /* no single rank is at fault */
        print_wrapped(
            out, "SLOW: ", "up to %s of step time is lost, and %s %s.",
            format_share(slow_rank->own.lost_ns, slow_rank->totals.whole_ns).text,
            format_share(slow_rank->own.finding.lost_ns, slow_rank->own.finding.whole_ns).text,
            category_info[slow_rank->own.finding.cause].phrase);
    else if (slow_rank)
        print_wrapped(
            out, slow_rank->own.finding.is_rare ? "STALLS: " : "SLOW: ",
            "%s loses %s of its loop, and %s %s.", name,
            format_share(slow_rank->own.lost_ns, slow_rank->totals.whole_ns).text,
            format_share(slow_rank->own.finding.lost_ns, slow_rank->own.finding.whole_ns).text,
            category_info[slow_rank->own.finding.cause].phrase);
    else if (ranks_without_collectives)
        print_wrapped(
            out, "UNSURE: ",
            "no collectives were seen on %s of the ranks, so a straggler would be missed.",
            format_count(ranks_without_collectives).text);
    else if (unknown_ns >= whole_ns / MINOR_DIVISOR)
        print_wrapped(out, "UNSURE: ", "no straggler was seen, but %s of step time is unexplained.",
                      format_share(unknown_ns, whole_ns).text);
    else if (unsure_ranks)
        print_wrapped(out,
                      "UNSURE: ", "no straggler was seen, but %s of the ranks cannot be judged.",
                      format_count(unsure_ranks).text);
    else if (!has_hung)
        print_ok(out, job);
    if (!waiter && rank_losing_most(job, true))
        print_straggler(out, "Also, ", rank_losing_most(job, true));
    if (link)
        print_wrapped(out, "", "Among its collectives, %s, which costs up to %s a step.", link,
                      format_duration(job->slow_link.step_ns).text);
}

static struct short_text share_or_dash(bool is_measured, uint64_t time_ns, uint64_t whole_ns)
{
    return is_measured ? format_share(time_ns, whole_ns) : (struct short_text){"-"};
}

static void print_row(FILE *out, const struct rank_loop *loop)
{
    const struct loop_totals *totals = &loop->totals;
    uint64_t exchange_ns = totals->categories_ns[CATEGORY_COLLECTIVE] - loop->waits.waited_ns;
    bool is_measured = has_seen_collectives(loop);
    AUTO_FREE char *safe = text_for_terminal(loop->host ?: "-");
    AUTO_FREE char *host = text_abbreviate(safe, HOST_COLUMNS);
    AUTO_FREE char *finding =
        loop->own.finding.lost_ns
            ? format_string(
                  "  %s %s", category_info[loop->own.finding.cause].key,
                  format_share(loop->own.finding.lost_ns, loop->own.finding.whole_ns).text)
            : NULL;

    print_line(
        out, "%7u  %-*s %7s %5s %10s %9s%s", loop->has_rank ? loop->rank.rank : loop->pid,
        HOST_COLUMNS, host, format_duration(totals->length_ns / totals->steps).text,
        share_or_dash(totals->input_length_ns, totals->input_ns, totals->input_length_ns).text,
        share_or_dash(is_measured, exchange_ns, totals->whole_ns).text,
        share_or_dash(is_measured, loop->waits.waited_ns, totals->whole_ns).text, finding ?: "");
}

static int compare_by_delay_caused(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    if (a->waits.caused_ns != b->waits.caused_ns)
        return COMPARE(b->waits.caused_ns, a->waits.caused_ns);
    return COMPARE(a->position, b->position);
}

static void print_table(FILE *out, const struct rank_job *job)
{
    VECTOR(const struct rank_loop *) rows = {0};

    vector_for_each (loop, &job->ranks)
        vector_push(&rows, *loop);
    if (rows.count > MAX_ROWS)
        vector_sort(&rows, compare_by_delay_caused);
    print_line(out, "%7s  %-*s %7s %5s %10s %9s  %s", job->reference->has_rank ? "rank" : "pid",
               HOST_COLUMNS, "host", "step", "input", "collective", "straggler", "own finding");
    for (size_t i = 0; i < rows.count && i < MAX_ROWS; i++)
        print_row(out, rows.items[i]);
    if (rows.count > MAX_ROWS)
        print_line(out, "and %s more, which cause no more delay than these; --json lists them all.",
                   format_count(rows.count - MAX_ROWS).text);
    vector_deinit(&rows);
}

/* Prints the NCCL groups of one rank. The other ranks' groups are similar. */
static void print_groups(FILE *out, const struct rank_loop *loop)
{
    const struct group *last = NULL;
    size_t shown = 0;

    for (size_t i = 0; loop->process && i < loop->process->groups.count; i++) {
        const struct group *group = loop->process->groups.items[i];
        AUTO_FREE char *text = describe_group(group, loop->steps.count);
        bool repeats_last = last && last->kind == group->kind && last->ranks == group->ranks;

        if (!group->samples || repeats_last || shown >= SHOWN_GROUPS)
            continue;
        print_wrapped(out, shown++ ? "      " : "NCCL: ", "%s", text);
        last = group;
    }
}

void print_job(FILE *out, const struct rank_job *job, bool has_hung)
{
    print_heading(out, job);
    print_verdict(out, job, has_hung);
    print_table(out, job);
    print_groups(out, rank_to_show(job));
    fputc('\n', out);
}

void print_rank(FILE *out, const struct rank_loop *loop, const struct summary *summary,
                enum text_detail detail)
{
    AUTO_FREE char *name = name_rank(loop);
    AUTO_FREE char *title =
        is_among_ranks(loop) ? NULL : format_string("%s, %s", loop->title ?: "recording", name);

    vector_for_each (loop_summary, &summary->loops)
        if (loop_summary->loop->index == loop->index)
            print_loop(out, title ?: name, summary, loop_summary, detail);
}
