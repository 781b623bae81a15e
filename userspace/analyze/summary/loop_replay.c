// SPDX-License-Identifier: BSD-2-Clause
/* Gathers what a replay needs from the recording, the loop and the job's other ranks. */
#include "analyze/summary/loop_replay.h"

#include <math.h>

static const char *find_obstacle(const struct recording *recording, const struct loop_summary *loop)
{
    if (recording->settings.imported_from)
        return NULL;
    if (recording->settings.level == LEVEL_LIGHT)
        return "the level was light, which does not record the workers' time (record at --level "
               "normal)";
    if (!vector_last(&loop->steps)->has_states && !loop_summary_first_counted(loop)->has_states)
        return "the recording does not show what the threads did (see `stallplane doctor`)";
    return NULL;
}

static size_t count_ranks_on_host(const struct rank_loop *joined)
{
    size_t count = 0;

    if (!joined || !joined->job)
        return 1;
    vector_for_each (rank, &joined->job->ranks)
        count += (*rank)->host == joined->host;
    return count;
}

/* Ranks that may all run on the same CPUs are given equal shares of them. */
static double find_cpus(const struct summary *summary, const struct loop_summary *loop,
                        size_t ranks)
{
    double on_host = summary->model->recording.settings.cpus;
    double allowed = loop->loop->thread->allowed_cpus ?: on_host;

    if (allowed <= 0)
        return MAX_WORKERS;
    return fmin(allowed, fmax(1, fmax(on_host, allowed) / (double)ranks));
}

/* The mean of a rank's step, without its waits for stragglers. */
static double own_step_ns(const struct rank_loop *rank)
{
    return (double)rank->totals.whole_ns / (double)rank->totals.steps -
           (double)rank->waits.waited_ns / (double)max_u64(rank->waits.shared_steps, 1);
}

/* The rank that the others wait for most, or NULL if none waits. */
static const struct rank_loop *find_straggler(const struct rank_job *job)
{
    const struct rank_loop *straggler = NULL;

    vector_for_each (rank, &job->ranks)
        if ((*rank)->waits.caused_ns > (straggler ? straggler->waits.caused_ns : 0))
            straggler = *rank;
    return straggler;
}

/*
 * Ranks may count steps differently, as when one fetches each micro-batch. So each rank's times are
 * scaled to a step of `step_ns`.
 */
static other_rank_list describe_other_ranks(const struct rank_loop *joined, double step_ns)
{
    other_rank_list others = {0};

    if (!joined || !joined->job)
        return others;
    const struct rank_loop *straggler = find_straggler(joined->job);

    vector_for_each (each, &joined->job->ranks) {
        const struct rank_loop *rank = *each;
        double steps = fmax((double)rank->totals.whole_ns, 1) / fmax(step_ns, 1);
        struct other_rank other = {
            .own_ns = own_step_ns(rank) * (double)rank->totals.steps / steps,
            .input_ns = (double)rank->totals.input_ns / steps,
            .is_straggler = rank == straggler,
        };
        struct collective_shares shares = loop_collective_shares(rank);

        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            other.categories_ns[category] = (double)rank->totals.categories_ns[category] / steps;
        for (size_t i = 0; i < ARRAY_LENGTH(shares.items); i++)
            if (shares.items[i].category != CATEGORY_STRAGGLER)
                other.categories_ns[shares.items[i].category] =
                    (double)shares.items[i].time_ns / steps;
        if (rank != joined)
            vector_push(&others, other);
    }
    return others;
}

void attach_replay(const struct summary *summary, struct loop_summary *loop)
{
    const struct recording *recording = &summary->model->recording;
    const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
    const struct cause_totals *network = &loop->by_category[CATEGORY_NETWORK];
    double steps = (double)loop->totals.steps;
    size_t ranks = count_ranks_on_host(joined);
    struct replay_source source = {
        .recorded =
            {
                .loop = loop->loop,
                .window = analysis_window(summary->analysis),
                .log = loop->work_log,
                .steps = loop->steps.items,
                .uncounted_steps = loop->uncounted_steps,
                .reads_stream = network->stream_ns > network->lost_ns / 2,
                .is_cut_short = !recording->job_ended,
                .is_sampled = recording_is_sampled(recording),
                .cpus = find_cpus(summary, loop, ranks),
            },
        .obstacle = find_obstacle(recording, loop),
        .knows_cpus = loop->loop->thread->allowed_cpus || recording->settings.cpus,
        .sees_threads = !recording->settings.imported_from,
        .quota_cpus = (loop->work_log->quota_millicpus ?: recording->settings.quota_millicpus) /
                      1e3 / (double)ranks,
        .mean_ns = (double)loop->totals.whole_ns / steps,
        .other_ranks = describe_other_ranks(joined, (double)loop->totals.whole_ns / steps),
    };

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        source.categories_ns[category] = (double)loop->totals.categories_ns[category] / steps;
    replay_destroy(loop->replay);
    loop->replay = replay_create(&source);
}

const struct rank_loop *loop_to_replay(const struct rank_set *ranks, const struct what_if *change)
{
    const struct rank_loop *first = NULL, *slowest = NULL;

    vector_for_each (loop, &ranks->loops)
        if (!first || (*loop)->position < first->position)
            first = *loop;
    if (!first || !first->job)
        return first;
    const struct rank_loop *cured =
        removes(change, CATEGORY_STRAGGLER) ? find_straggler(first->job) : NULL;

    vector_for_each (rank, &first->job->ranks)
        if (*rank != cured && (!slowest || own_step_ns(*rank) > own_step_ns(slowest)))
            slowest = *rank;
    return slowest ?: first;
}
