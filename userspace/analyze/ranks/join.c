// SPDX-License-Identifier: BSD-2-Clause
/* Runs the stages of the join in order, and applies its result to a summary. */
#include "analyze/ranks/join.h"

#include "analyze/ranks/communication.h"
#include "analyze/ranks/rank_jobs.h"
#include "analyze/ranks/straggler_evidence.h"
#include "analyze/ranks/stragglers.h"

static int compare_for_report(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    if (a->has_rank != b->has_rank)
        return COMPARE(b->has_rank, a->has_rank);
    if (a->has_rank && a->rank.rank != b->rank.rank)
        return COMPARE(a->rank.rank, b->rank.rank);
    if (a->is_evaluation != b->is_evaluation)
        return COMPARE(a->is_evaluation, b->is_evaluation);
    if (a->length_ns != b->length_ns)
        return COMPARE(b->length_ns, a->length_ns);
    if (a->capture != b->capture)
        return COMPARE(a->capture, b->capture);
    return COMPARE(a->index, b->index);
}

static int compare_positions(const void *left, const void *right)
{
    return COMPARE((*(struct rank_loop *const *)left)->position,
                   (*(struct rank_loop *const *)right)->position);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct rank_job *a = *(struct rank_job *const *)left;
    const struct rank_job *b = *(struct rank_job *const *)right;

    if (a->ranks.count != b->ranks.count)
        return COMPARE(b->ranks.count, a->ranks.count);
    return compare_positions(a->ranks.items, b->ranks.items);
}

static void order_loops(struct rank_set *set)
{
    VECTOR(struct rank_loop *) ordered = {0};

    vector_for_each (loop, &set->loops)
        vector_push(&ordered, *loop);
    vector_sort(&ordered, compare_for_report);
    for (size_t i = 0; i < ordered.count; i++)
        ordered.items[i]->position = i;
    vector_deinit(&ordered);
    vector_for_each (job, &set->jobs)
        vector_sort(&(*job)->ranks, compare_positions);
    vector_sort(&set->jobs, compare_largest_first);
}

void rank_set_join(struct rank_set *set)
{
    group_set_match(&set->groups);
    set->absence = find_absence(&set->groups);
    gather_jobs(set);
    order_loops(set);
    vector_for_each (job, &set->jobs) {
        find_slow_link(*job);
        find_delays(*job);
        vector_for_each (loop, &(*job)->ranks)
            split_communication(*loop);
        vector_for_each (loop, &(*job)->ranks) {
            make_straggler_finding(*loop);
            explain_communication(*loop);
        }
        vector_for_each (loop, &(*job)->ranks)
            if ((*loop)->waits.straggler.lost_ns)
                explain_straggler(*loop, &set->groups);
    }
    warn_of_jobs(set);
}

/*
 * Steps are matched by time and not by index: the summary may have selected other steps, and the
 * join may have merged several steps into one.
 */
void apply_join(const struct rank_loop *member, struct loop_summary *loop)
{
    loop->communication = &member->waits.communication;
    vector_for_each (joined, &member->steps) {
        struct collective_shares left = step_collective_shares(joined);

        for (size_t i = loop_summary_step_at(loop, joined->period.start_ns);
             i < loop->steps.count && loop->steps.items[i].period.start_ns < joined->period.end_ns;
             i++) {
            for (size_t j = 0; j < ARRAY_LENGTH(left.items); j++) {
                struct collective_share *share = &left.items[j];

                share->time_ns -=
                    loop_summary_move(loop, &loop->steps.items[i], CATEGORY_COLLECTIVE,
                                      share->category, share->time_ns);
            }
        }
    }
}
