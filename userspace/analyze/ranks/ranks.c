// SPDX-License-Identifier: BSD-2-Clause
/* Cleanup and queries for the structures in ranks.h. */
#include "analyze/ranks/ranks.h"

static void rank_loop_destroy(struct rank_loop *loop)
{
    for (size_t category = 0; category < CATEGORY_COUNT; category++) {
        if (!loop->diagnosis.causes[category])
            continue;
        finding_deinit(&loop->diagnosis.causes[category]->finding);
        free(loop->diagnosis.causes[category]);
    }
    finding_deinit(&loop->waits.straggler);
    finding_deinit(&loop->waits.communication);
    evidence_deinit(&loop->diagnosis.gpu_health);
    line_profile_deinit(&loop->diagnosis.compute);
    vector_deinit(&loop->steps);
    vector_deinit(&loop->waits.delays);
    free(loop);
}

void rank_set_deinit(struct rank_set *set)
{
    vector_for_each (loop, &set->loops)
        rank_loop_destroy(*loop);
    vector_for_each (job, &set->jobs) {
        vector_deinit(&(*job)->ranks);
        free(*job);
    }
    vector_for_each (warning, &set->warnings)
        free(*warning);
    absence_deinit(&set->absence);
    group_set_deinit(&set->groups);
    vector_deinit(&set->loops);
    vector_deinit(&set->jobs);
    vector_deinit(&set->warnings);
    string_pool_deinit(&set->strings);
}

const struct rank_loop *rank_set_find(const struct rank_set *set, size_t capture, size_t index)
{
    for (size_t i = vector_partition(&set->loops, loop, (*loop)->capture < capture);
         i < set->loops.count && set->loops.items[i]->capture == capture; i++)
        if (set->loops.items[i]->index == index)
            return set->loops.items[i];
    return NULL;
}

enum verdict_kind job_verdict(const struct rank_job *job)
{
    enum verdict_kind worst = VERDICT_OK;

    vector_for_each (each, &job->ranks) {
        const struct rank_loop *loop = *each;

        worst = max_u64(worst, loop->own.verdict);
        if (loop->waits.straggler.advice)
            worst = max_u64(worst, loop->waits.straggler.is_rare ? VERDICT_STALLS : VERDICT_SLOW);
        /* Without the rank's collectives, a straggler would have been missed. */
        if (!has_seen_collectives(loop))
            worst = max_u64(worst, VERDICT_UNSURE);
    }
    return worst;
}

static struct collective_shares shares_of(uint64_t straggler_ns, uint64_t bubble_ns,
                                          uint64_t communication_ns)
{
    return (struct collective_shares){{
        {.category = CATEGORY_STRAGGLER, .time_ns = straggler_ns},
        {.category = CATEGORY_PIPELINE_BUBBLE, .time_ns = bubble_ns},
        {.category = CATEGORY_COMMUNICATION, .time_ns = communication_ns},
    }};
}

struct collective_shares step_collective_shares(const struct rank_step *step)
{
    return shares_of(step->straggler_ns, step->bubble_ns, step->communication_ns);
}

struct collective_shares loop_collective_shares(const struct rank_loop *loop)
{
    return shares_of(loop->waits.waited_ns, loop->waits.bubble_ns,
                     loop->waits.communication.lost_ns);
}

char *name_rank(const struct rank_loop *loop)
{
    return format_rank(loop->has_rank, loop->rank.rank, loop->pid, loop->host);
}
