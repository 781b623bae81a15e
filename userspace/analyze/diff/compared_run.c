// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the loop to compare in each of the two runs. */
#include "analyze/diff/compared_run.h"

#include "analyze/hangs/hang_evidence.h"
#include "analyze/summary/summarize.h"

/*
 * A rank is chosen as the straggler only if the waits that it causes add up to this share of its
 * loop's length.
 */
#define MIN_STRAGGLER_SHARE 0.05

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

        if (set->captures.items[i].hang_cause)
            error = capture_set_summarise(set, i, &summary);
        run->hang = describe_first_hang(&summary);
    }
    return error;
}

static double share_caused(const struct rank_loop *loop)
{
    double share = loop->length_ns ? (double)loop->waits.caused_ns / (double)loop->length_ns : 0;

    return share >= MIN_STRAGGLER_SHARE ? share : 0;
}

/*
 * All ranks have the same step time, but only the straggler shows the reason for it. With no
 * straggler, chooses the loop that reports list first.
 */
static const struct rank_loop *most_informative_loop(const struct compared_run *run)
{
    const struct rank_loop *best = NULL;

    vector_for_each (loop, &compared_ranks(run)->loops) {
        int order = best ? COMPARE(share_caused(*loop), share_caused(best)) : 1;

        if (order > 0 || (order == 0 && (*loop)->position < best->position))
            best = *loop;
    }
    return best;
}

static bool is_same_rank(const struct rank_loop *a, const struct rank_loop *b)
{
    return a->has_rank == b->has_rank && (!a->has_rank || a->rank.rank == b->rank.rank);
}

/* Each criterion outweighs all those after it. */
static unsigned similarity(const struct rank_loop *a, const struct rank_loop *b)
{
    unsigned score = 0;

    if (a->is_evaluation == b->is_evaluation)
        score += 8;
    if (is_same_rank(a, b))
        score += 4;
    if (a->method == b->method)
        score += 2;
    if (a->totals.steps == b->totals.steps)
        score += 1;
    return score;
}

static const struct rank_loop *most_similar_loop(const struct compared_run *run,
                                                 const struct rank_loop *target)
{
    const struct rank_loop *best = NULL;

    vector_for_each (loop, &compared_ranks(run)->loops) {
        int order = best ? COMPARE(similarity(*loop, target), similarity(best, target)) : 1;

        if (order > 0 || (order == 0 && (*loop)->position < best->position))
            best = *loop;
    }
    return best;
}

static struct error *load_chosen_loop(struct compared_run *run)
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
    struct error *error = analyse(&runs[BEFORE]);

    if (error)
        return error;
    error = analyse(&runs[AFTER]);
    if (error)
        return error;
    for (enum side side = 0; side < SIDES; side++)
        runs[side].joined = most_informative_loop(&runs[side]);
    if (runs[BEFORE].joined && runs[AFTER].joined) {
        enum side deciding_side =
            share_caused(runs[BEFORE].joined) > share_caused(runs[AFTER].joined) ? BEFORE : AFTER;
        enum side other = deciding_side == BEFORE ? AFTER : BEFORE;

        /* The run with the worse straggler decides which rank is compared. */
        runs[other].joined = most_similar_loop(&runs[other], runs[deciding_side].joined);
    }
    error = load_chosen_loop(&runs[BEFORE]);
    if (error)
        return error;
    return load_chosen_loop(&runs[AFTER]);
}

unsigned data_sources_of(const struct compared_run *run)
{
    if (!run->loop)
        return 0;
    const struct loop_totals *totals = &run->loop->totals;
    unsigned sources = DATA_STEPS;

    if (totals->input_length_ns)
        sources |= DATA_INPUT;
    if (totals->gpu_steps)
        sources |= DATA_GPU;
    if (run->joined->job && run->joined->job->ranks.count > 1)
        sources |= DATA_RANKS;
    vector_for_each (step, &run->loop->steps)
        if (step->has_states)
            sources |= DATA_THREADS;
    return sources;
}
