// SPDX-License-Identifier: BSD-2-Clause
/* Predicts what a change will gain, by running a loop's recorded work again with that change. */
#pragma once

#include "analyze/core/gain.h"
#include "analyze/replay/what_if.h"

/* Another rank of the loop's job. No change makes the job faster than its slowest rank. */
struct other_rank {
    /* These are the means of a step. */
    double own_ns; /* without its waits for stragglers */
    double input_ns;
    double categories_ns[CATEGORY_COUNT];
    bool is_straggler;
};

typedef VECTOR(struct other_rank) other_rank_list;

/* The pointers are borrowed, and must outlive the replay. */
struct replay_source {
    struct recorded_loop recorded;
    const char *obstacle; /* why the recording cannot be replayed, or NULL */
    bool sees_threads;    /* false for an imported profile */
    bool knows_cpus;      /* if not, `recorded` has ample CPUs */
    double quota_cpus;
    /* The means of all the counted steps, with their gaps, of which the log may hold only some. */
    double mean_ns;
    double categories_ns[CATEGORY_COUNT];
    other_rank_list other_ranks; /* the replay takes ownership */
};

/* The unchanged replay. */
struct replay_check {
    const char *obstacle; /* why nothing can be predicted; if NULL, all the fields are set */
    double mean_ns;       /* always set */
    bool has_run;         /* the fields below are set */
    double error;         /* the replay's step time relative to the recording's, minus 1 */
    enum loader_kind loader;
    unsigned workers;
    double cpus; /* the affinity or the quota, whichever is lower; 0 if unknown */
    size_t steps;
    bool has_input;
    bool restarts_workers;
};

/* What a prediction takes for granted, because the recording could not show it. */
enum assumption {
    ASSUMES_SERVER,
    ASSUMES_STORAGE,
    ASSUMES_NO_LOCK,
    ASSUMES_WORKER_COST,
    ASSUMES_GIL,
    ASSUMES_THREADS,
    ASSUMES_ALL_RANKS,
    ASSUMES_SAMPLES,
    ASSUMPTIONS,
};
extern const char *const assumption_texts[ASSUMPTIONS];

struct prediction {
    const char *obstacle; /* why there is none; it lasts as long as the replay. NULL if there is. */
    struct gain gain;
    double step_ns;
    enum category limit;  /* a cause, or CATEGORY_COMPUTE */
    unsigned assumptions; /* a bit for each enum assumption */
};

struct replay;

/* This is cheap. The work is done by the first call of a function below. */
struct replay *replay_create(const struct replay_source *source);
void replay_destroy(struct replay *replay); /* accepts NULL */

const struct replay_check *replay_check(struct replay *replay);
struct prediction replay_predict(struct replay *replay, const struct what_if *change);

/*
 * The likely speed-up alone, for comparing many changes; 0 if unknown. Unlike a prediction it
 * counts the wait for the first batch, in which many workers could otherwise do a short run's work
 * unseen.
 */
double replay_score(struct replay *replay, const struct what_if *change);
