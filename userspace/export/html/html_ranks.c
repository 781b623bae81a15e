// SPDX-License-Identifier: BSD-2-Clause
/* Describes each job's ranks for the page: their mean step, and their steps averaged into bins. */
#include "export/html/html_ranks.h"

#define MAX_JOBS 4
#define MAX_RANKS 256 /* the limit for all jobs together */
#define MAX_BINS_PER_RANK 64
#define MAX_TOTAL_BINS 4096

/* Maps step numbers to bins. All ranks of a job use the same mapping. */
struct binning {
    int64_t first_number;
    uint64_t steps_per_bin;
    size_t count;
};

static struct binning plan_bins(const struct rank_job *job, size_t max_bins)
{
    int64_t first = INT64_MAX, last = INT64_MIN;

    vector_for_each (loop, &job->ranks) {
        vector_for_each (step, &(*loop)->steps) {
            if (!is_counted(*loop, step))
                continue;
            first = step->number < first ? step->number : first;
            last = step->number > last ? step->number : last;
        }
    }
    uint64_t range = (uint64_t)last - (uint64_t)first, steps_per_bin = range / max_bins + 1;

    return (struct binning){
        .first_number = first, .steps_per_bin = steps_per_bin, .count = range / steps_per_bin + 1};
}

static json_t *describe_means(const uint64_t sums[CATEGORY_COUNT], size_t steps)
{
    json_t *means = steps ? json_array() : json_null();

    for (enum category category = 0; category < CATEGORY_COUNT && steps; category++)
        json_array_append_new(means, number(sums[category] / steps));
    return means;
}

/*
 * Moves time from CATEGORY_COLLECTIVE to the causes that `shares` lists. `times` is in units of
 * `unit_ns`.
 */
static void split_collective_time(uint64_t times[CATEGORY_COUNT], struct collective_shares shares,
                                  uint64_t unit_ns)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shares.items); i++) {
        uint64_t time = min_u64(shares.items[i].time_ns / unit_ns, times[CATEGORY_COLLECTIVE]);

        times[CATEGORY_COLLECTIVE] -= time;
        times[shares.items[i].category] += time;
    }
}

static json_t *describe_bins(const struct rank_loop *loop, struct binning binning)
{
    struct bin {
        uint64_t categories_us[CATEGORY_COUNT];
        size_t steps;
    };
    AUTO_FREE struct bin *bins = allocate(binning.count, sizeof(*bins));
    json_t *list = json_array();

    vector_for_each (step, &loop->steps) {
        if (!is_counted(loop, step))
            continue;
        struct bin *bin = &bins[((uint64_t)step->number - (uint64_t)binning.first_number) /
                                binning.steps_per_bin];

        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            bin->categories_us[category] += step->categories_us[category];
        split_collective_time(bin->categories_us, step_collective_shares(step), MICROSECOND);
        bin->steps++;
    }
    for (size_t i = 0; i < binning.count; i++)
        json_array_append_new(list, describe_means(bins[i].categories_us, bins[i].steps));
    return list;
}

static json_t *describe_rank(const struct rank_loop *loop, struct binning binning)
{
    const struct loop_totals *totals = &loop->totals;
    AUTO_FREE char *name = name_rank(loop);
    bool is_measured = has_seen_collectives(loop);
    uint64_t categories_ns[CATEGORY_COUNT];

    memcpy(categories_ns, totals->categories_ns, sizeof(categories_ns));
    split_collective_time(categories_ns, loop_collective_shares(loop), 1);
    return OBJECT(
        {"name", page_name(name)}, {"position", number(loop->position)},
        {"mean_ns", number(totals->length_ns / totals->steps)},
        {"whole_ns", number(totals->whole_ns / totals->steps)},
        {"parts_ns", describe_means(categories_ns, totals->steps)},
        {"input_share", share(totals->input_ns, totals->input_length_ns)},
        {"waited_share", share(loop->waits.waited_ns, is_measured ? totals->whole_ns : 0)},
        {"delay_ns", measured(is_measured, loop->waits.caused_ns / (loop->job->ranks.count - 1) /
                                               totals->steps)},
        {"bins", describe_bins(loop, binning)});
}

static int compare_by_delay_caused(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    if (a->waits.caused_ns != b->waits.caused_ns)
        return COMPARE(b->waits.caused_ns, a->waits.caused_ns);
    return COMPARE(a->position, b->position);
}

/* Lists first the ranks that delay the others most. */
static json_t *describe_job(const struct rank_job *job, size_t job_count)
{
    size_t shown = min_u64(job->ranks.count, MAX_RANKS / job_count);
    struct binning binning =
        plan_bins(job, min_u64(MAX_TOTAL_BINS / job_count / shown, MAX_BINS_PER_RANK));
    VECTOR(const struct rank_loop *) rows = {0};
    json_t *ranks = json_array();

    vector_for_each (loop, &job->ranks)
        vector_push(&rows, *loop);
    vector_sort(&rows, compare_by_delay_caused);
    for (size_t i = 0; i < rows.count && i < shown; i++)
        json_array_append_new(ranks, describe_rank(rows.items[i], binning));
    vector_deinit(&rows);
    return OBJECT({"rank_count", number(job->ranks.count)}, {"ranks", ranks});
}

json_t *html_describe_jobs(const struct rank_set *ranks)
{
    /* Jobs are sorted largest first, so this counts the jobs that have several ranks. */
    size_t count = min_u64(vector_partition(&ranks->jobs, job, (*job)->ranks.count > 1), MAX_JOBS);
    json_t *jobs = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(jobs, describe_job(ranks->jobs.items[i], count));
    return jobs;
}
