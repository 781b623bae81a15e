// SPDX-License-Identifier: BSD-2-Clause
/* What CUPTI costs, and how it behaves where NVIDIA's documents do not say. */
#include "base/text.h"
#include "checks.h"
#include "outputs.h"
#include "table.h"

#define ROUNDS 3
#define GRAPH_IDS_FIXED_IN 130101

struct cost {
    const char *row;
    const char *mode;
    unsigned flags;
    bool has_failed;
    uint64_t launch_ns[ROUNDS];
    uint64_t step_ns[ROUNDS];
    size_t rounds;
};

/* A run that was not really traced would look cheap. */
static struct error *measure(struct cost *cost, const char *name)
{
    AUTO_TRACE struct trace trace = {0};
    struct job *job = WORKLOAD(name, cost->flags, "cost", cost->mode);
    bool is_recorded = cost->flags & JOB_RECORDED;
    struct error *error = is_recorded ? trace_job(job, &trace) : job_run(job);

    if (error)
        return error;
    if (is_recorded && trace.kernels != answer(name, "kernels"))
        return trace_require_gpu(&trace)
                   ?: error_new("only %ld of %ld kernels were recorded", trace.kernels,
                                answer(name, "kernels"));
    if (answer(name, "delivered") == 0)
        return error_new("CUPTI delivered no kernels");
    cost->launch_ns[cost->rounds] = (uint64_t)answer(name, "launch_ns");
    cost->step_ns[cost->rounds++] = (uint64_t)answer(name, "step_ns");
    return NULL;
}

static void report_cost(struct cost *cost, const struct cost *untraced)
{
    size_t last = cost->rounds - 1, middle = last / 2, base = (untraced->rounds - 1) / 2;

    qsort(cost->launch_ns, cost->rounds, sizeof(uint64_t), compare_u64);
    qsort(cost->step_ns, cost->rounds, sizeof(uint64_t), compare_u64);
    double launch_us = (double)cost->launch_ns[middle] / 1e3;
    double step_ns = (double)cost->step_ns[middle];

    if (setting.is_double)
        row(SKIPPED, cost->row, "it ran, but the double has no cost to measure");
    else if (!untraced->rounds)
        row(NOTED, cost->row, "%.2f us a launch, %.2f ms a step", launch_us, step_ns / 1e6);
    else
        row(NOTED, cost->row,
            "%.2f us a launch (%+.2f; %.2f to %.2f in %zu runs), %.2f ms a step (%+.1f%%)",
            launch_us, launch_us - (double)untraced->launch_ns[base] / 1e3,
            (double)cost->launch_ns[0] / 1e3, (double)cost->launch_ns[last] / 1e3, cost->rounds,
            step_ns / 1e6, 100 * (step_ns / (double)untraced->step_ns[base] - 1));
}

/* The modes take turns, so that the machine's drift falls on all alike. */
void check_cost(void)
{
    struct cost costs[] = {
        {"untraced", ""},
        {"dormant agent", "", JOB_DORMANT},
        {"stallplane record", "", JOB_RECORDED},
        {"after stallplane_stop", "ended"},
        {"CUPTI, kernels only", "kernels"},
        {"CUPTI, all calls", "all"},
        {"CUPTI, stopped", "stopped"},
        {"CUPTI, finalized", "finalized"},
    };
    uint64_t round_ns = 0;

    for (int round = 0; round < (setting.is_double ? 1 : ROUNDS); round++) {
        uint64_t began_ns = monotonic_ns();

        if (round && began_ns + round_ns + 5 * SECOND > setting.deadline_ns)
            break;
        for (size_t i = 0; i < ARRAY_LENGTH(costs); i++) {
            AUTO_FREE char *name = format_string("cost-%zu-%d", i, round);

            costs[i].has_failed =
                costs[i].has_failed || !went_well(costs[i].row, measure(&costs[i], name));
        }
        round_ns = monotonic_ns() - began_ns;
    }
    if (answer("cost-0-0", "has_runtime") == 0)
        row(NOTED, "launches", "through the driver, as the runtime could not launch the kernel");
    for (size_t i = 0; i < ARRAY_LENGTH(costs); i++)
        if (costs[i].rounds)
            report_cost(&costs[i], &costs[0]);
}

static void replay(const char *kinds, const char *title)
{
    AUTO_FREE char *name = format_string("replay-%s", kinds);

    if (!went_well(title, job_run(WORKLOAD(name, JOB_TAPPED | JOB_SLOW, "replay", kinds))))
        return;
    long untimed = answer(name, "untimed");
    AUTO_FREE char *since =
        format_string(", the first after %ld", answer(name, "timed_before_loss"));

    row(answer(name, "delivered") > 0 ? NOTED : FAILED, title,
        "%ld of %ld kernels came, %ld were dropped, %ld had no times%s; device memory grew %ld MiB",
        answer(name, "delivered"), answer(name, "kernels"), answer(name, "dropped"), untimed,
        untimed ? since : "", answer(name, "grown_bytes") >> 20);
}

static void judge_capture(const char *name, bool may_lose_ids)
{
    AUTO_TRACE struct trace trace = {0};
    long kernels = answer("twice", "kernels");

    if (!went_well(name, trace_read(name, &trace) ?: trace_require_gpu(&trace)))
        return;
    if (trace.orphans && may_lose_ids && trace.kernels == kernels)
        row(NOTED, name, "%ld of %ld kernels have no call, as NVIDIA says of CUPTI before 13.1.1",
            trace.orphans, kernels);
    else
        expect(trace.kernels == kernels && !trace.orphans, name,
               "%ld of %ld kernels, %ld without a call", trace.kernels, kernels, trace.orphans);
}

void check_graphs(void)
{
    if (went_well("two captures", job_run(WORKLOAD("twice", JOB_TAPPED, "twice")))) {
        AUTO_JSON json_t *fixture = read_fixture("twice");

        judge_capture("first-capture", false);
        judge_capture("second-capture",
                      number_in(json_array_get(fixture, 0), "version") < GRAPH_IDS_FIXED_IN);
    }
    replay("kernels", "replay, kernels only");
    replay("transfers", "replay, with copies");
}

static void note_prologues(void)
{
    AUTO_LINES struct lines lines = read_lines("prologues", ".out");

    vector_for_each (line, &lines) {
        char function[64], code[64];

        if (sscanf(*line, "prologue %63s %63s", function, code) == 2)
            row(NOTED, function, "begins %s: %s", code,
                starts_with(code, "f30f1efa") ? "endbr64"
                : starts_with(code, "55")     ? "push %rbp"
                                              : "neither endbr64 nor push %rbp");
    }
}

static void judge_assumptions(const char *name)
{
    expect(answer(name, "second_dump") > 0, "devices dumped again", "%ld records, then %ld",
           answer(name, "first_dump"), answer(name, "second_dump"));
    expect(answer(name, "released_bytes") == answer(name, "freed_bytes"), "size of a release",
           "%ld of %ld bytes", answer(name, "released_bytes"), answer(name, "freed_bytes"));
}

void check_cupti(void)
{
    if (went_well("assumptions", job_run(WORKLOAD("assumptions", JOB_TAPPED, "assumptions"))))
        judge_assumptions("assumptions");
    if (went_well("second client", job_run(WORKLOAD("takeover", JOB_TAPPED, "takeover"))))
        row(NOTED, "second client",
            "its registration returned %ld; of the first's %ld buffers, %ld went back to it and "
            "%ld "
            "to the second; %ld of %ld kernels came",
            answer("takeover", "result"), answer("takeover", "lent"),
            answer("takeover", "back_to_first"), answer("takeover", "back_to_second"),
            answer("takeover", "delivered"), answer("takeover", "kernels"));
    if (went_well("plain flush", job_run(WORKLOAD("flush", JOB_TAPPED, "flush"))))
        row(answer("flush", "delivered") > 0 ? NOTED : FAILED, "plain flush",
            "in %ld ms of load, %ld kernels came at most %ld ms late; the longest flush took %ld "
            "us",
            answer("flush", "load_ns") / 1000000, answer("flush", "delivered"),
            answer("flush", "longest_delay_ns") / 1000000,
            answer("flush", "longest_flush_ns") / 1000);
    if (went_well("forced flush", job_run(WORKLOAD("held", JOB_TAPPED, "held"))))
        expect(answer("held", "forced_kernels") == 7 && answer("held", "forced_untimed") >= 3,
               "forced flush",
               "of 4 kernels that had ended and 3 that had not, a plain flush gave %ld, and a "
               "forced one %ld, of which %ld had no end",
               answer("held", "plain_kernels"), answer("held", "forced_kernels"),
               answer("held", "forced_untimed"));
    if (went_well("prologues", job_run(WORKLOAD("prologues", 0, "prologues"))))
        note_prologues();
}
