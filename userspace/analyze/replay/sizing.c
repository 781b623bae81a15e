// SPDX-License-Identifier: BSD-2-Clause
/* Tries rising numbers until they stop gaining, and then picks the lowest that is nearly best. */
#include "analyze/replay/sizing.h"

#include <math.h>

/* A choice is nearly the best if it is within this factor, and has this share of the best gain. */
#define NEARLY 1.05
#define MIN_SHARE_OF_GAIN 0.75
#define MIN_PROGRESS 1.01
#define FRUITLESS_TRIES 2

const unsigned worker_counts[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64};
const size_t worker_count_choices = ARRAY_LENGTH(worker_counts);

static bool is_nearly_best(double score, double best)
{
    return score >= best / NEARLY && score - 1 >= MIN_SHARE_OF_GAIN * (best - 1);
}

/* Sets the change's workers, and returns its score. */
static double search_workers(struct replay *replay, struct what_if *change)
{
    double scores[ARRAY_LENGTH(worker_counts)], best = replay_score(replay, change);
    double as_recorded = best;
    struct what_if trial = *change;
    size_t tried = 0;

    trial.sets_workers = true;
    for (size_t fruitless = 0; tried < worker_count_choices && fruitless < FRUITLESS_TRIES;
         tried++) {
        trial.workers = worker_counts[tried];
        scores[tried] = replay_score(replay, &trial);
        fruitless =
            tried > 1 && scores[tried] < scores[tried - 1] * MIN_PROGRESS ? fruitless + 1 : 0;
        best = fmax(best, scores[tried]);
    }
    for (size_t i = 0; i < tried && as_recorded < best / NEARLY; i++) {
        if (is_nearly_best(scores[i], best)) {
            change->sets_workers = true;
            change->workers = worker_counts[i];
            return scores[i];
        }
    }
    return as_recorded;
}

struct what_if choose_workers(struct replay *replay)
{
    struct what_if change = {0};

    search_workers(replay, &change);
    return change;
}

struct what_if choose_cpus(struct replay *replay)
{
    struct what_if change = {.cpus = MAX_WORKERS, .keeps_threads = true};
    double best = search_workers(replay, &change);

    if (best <= 0 || replay_check(replay)->cpus <= 0)
        return (struct what_if){0};
    unsigned too_few = (unsigned)replay_check(replay)->cpus, enough = MAX_WORKERS;

    while (too_few + 1 < enough) {
        unsigned cpus = (too_few + enough) / 2;

        change.cpus = cpus;
        if (replay_score(replay, &change) >= best / NEARLY)
            enough = cpus;
        else
            too_few = cpus;
    }
    change.cpus = enough;
    return change;
}
