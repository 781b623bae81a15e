// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/diff/compared_run.h"

#include "analyze/hangs/hang_evidence.h"
#include "analyze/summary/summarize.h"

#define STRAGGLER_SHARE 0.05 /* of its own time, that a rank must cost the others to be chosen */

static bool has_many_captures(const struct compared_run *run)
{
    return run->set.captures.count != 1;
}

const struct rank_set *compared_ranks(const struct compared_run *run)
{
    return has_many_captures(run) ? &run->set.ranks : run->summary.join.ranks;
}

static char *describe_first_hang(const struct summary *summary)
{
    return summary->hangs.count ? describe_hang(&summary->hangs.items[0]) : NULL;
}

static struct error *analyse(struct compared_run *run)
{
    struct capture_set *set = &run->set;

    if (!has_many_captures(run)) {
        run->reader = set->captures.items[0].reader;
        struct summary_options options = {.wanted = set->wanted, .spools_steps = true};
        struct error *error = summary_init(&run->summary, run->reader, options);

        run->is_complete =
            recording_is_complete(&run->summary.model->recording) && !set->unread.count;
        run->hang = describe_first_hang(&run->summary);
        return error;
    }
    struct error *error = capture_set_analyse(set);

    run->is_complete = set->is_complete;
    for (size_t i = 0; i < set->captures.count && !error && !run->hang; i++) {
        AUTO_SUMMARY struct summary summary = {0};

        error = set->captures.items[i].hang_cause ? capture_set_summarise(set, i, &summary) : NULL;
        run->hang = describe_first_hang(&summary);
    }
    return error;
}

static double share_caused(const struct rank_loop *loop)
{
    double share = loop->length_ns ? (double)loop->waits.caused_ns / (double)loop->length_ns : 0;

    return share >= STRAGGLER_SHARE ? share : 0;
}

/* Ranks keep step, so any has the job's step time, but only the slowest shows why. */
static const struct rank_loop *chief_loop(const struct compared_run *run)
{
    const struct rank_loop *chief = NULL;

    vector_for_each (loop, &compared_ranks(run)->loops)
        if (!chief || (COMPARE(share_caused(*loop), share_caused(chief))
                           ?: COMPARE(chief->position, (*loop)->position)) > 0)
            chief = *loop;
    return chief;
}

static bool is_same_rank(const struct rank_loop *a, const struct rank_loop *b)
{
    return a->has_rank == b->has_rank && (!a->has_rank || a->rank.rank == b->rank.rank);
}

static unsigned likeness(const struct rank_loop *a, const struct rank_loop *b)
{
    return 8U * (a->is_evaluation == b->is_evaluation) + 4U * is_same_rank(a, b) +
           2U * (a->method == b->method) + (a->totals.steps == b->totals.steps);
}

static const struct rank_loop *most_like(const struct compared_run *run,
                                         const struct rank_loop *model)
{
    const struct rank_loop *best = NULL;

    vector_for_each (loop, &compared_ranks(run)->loops)
        if (!best || (COMPARE(likeness(*loop, model), likeness(best, model))
                          ?: COMPARE(best->position, (*loop)->position)) > 0)
            best = *loop;
    return best;
}

static struct error *take_loop(struct compared_run *run)
{
    if (run->joined && has_many_captures(run)) {
        run->set.spools_steps = true;
        struct error *error = capture_set_summarise(&run->set, run->joined->capture, &run->summary);

        if (error)
            return error;
        run->reader = run->set.captures.items[run->joined->capture].reader;
    }
    vector_for_each (loop, &run->summary.loops)
        if (run->joined && loop->loop->index == run->joined->index)
            run->loop = loop;
    const struct run_phase *first = run->summary.phases.items;

    run->verdict = run->hang ? VERDICT_HANG : summary_verdict(&run->summary);
    run->startup = run->loop && first && first->kind == RUN_STARTUP ? first : NULL;
    return NULL;
}

struct error *choose_compared_loops(struct compared_run runs[SIDES])
{
    struct error *error = analyse(&runs[BEFORE]) ?: analyse(&runs[AFTER]);

    if (error)
        return error;
    for (enum side side = 0; side < SIDES; side++)
        runs[side].joined = chief_loop(&runs[side]);
    if (runs[BEFORE].joined && runs[AFTER].joined) {
        enum side leader =
            share_caused(runs[BEFORE].joined) > share_caused(runs[AFTER].joined) ? BEFORE : AFTER;

        runs[!leader].joined = most_like(&runs[!leader], runs[leader].joined);
    }
    return take_loop(&runs[BEFORE]) ?: take_loop(&runs[AFTER]);
}

unsigned data_sources_of(const struct compared_run *run)
{
    if (!run->loop)
        return 0;
    const struct loop_totals *totals = &run->loop->totals;
    unsigned sources = DATA_STEPS | (totals->input_length_ns ? DATA_INPUT : 0) |
                       (totals->gpu_steps ? DATA_GPU : 0) |
                       (run->joined->job && run->joined->job->ranks.count > 1 ? DATA_RANKS : 0);

    vector_for_each (step, &run->loop->steps)
        sources |= step->has_states ? DATA_THREADS : 0;
    return sources;
}
