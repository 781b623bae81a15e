// SPDX-License-Identifier: BSD-2-Clause
/* A whole capture, analysed: what every report and export is made from. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/capacity.h"
#include "analyze/findings/verdict.h"
#include "analyze/hangs/hangs.h"
#include "analyze/phases.h"
#include "analyze/ranks/ranks.h"
#include "capture/reader.h"

#define DENSITY_BUCKETS 65536

/* How many timeline events fall in each slice of the recording, roughly. */
struct event_density {
    struct period period;
    uint64_t bucket_ns;
    uint64_t *events_before; /* DENSITY_BUCKETS + 1 running totals */
    size_t begun;            /* buckets, so far in the reading */
};

struct summary {
    struct analysis *analysis;
    const struct model *model;
    loop_list loops;       /* by rank, then the most time, but evaluation last */
    finding_list findings; /* the most time lost first */
    finding_list minor;    /* the listed causes that are not findings */
    hang_list hangs;
    phase_list phases;
    bool picks_steps;
    struct step_numbers wanted;
    bool has_found_steps;
    struct step_numbers found; /* of the main loop, before any were left out */
    struct period period;      /* of the steps that were picked, or else the recording */
    cpu_load_list loads;
    struct event_density density;
    struct capacity capacity;
    char *no_gpu_reason; /* NULL if GPU work was recorded */
    bool uses_gpu;       /* whether it was recorded or not */
    VECTOR(char *) warnings;
    const struct rank_set *ranks; /* own_ranks, unless it is one of many captures */
    size_t capture;               /* its number there */
    struct rank_set own_ranks;
    bool picks_own_numbers; /* `wanted` is from the capture, and knows nothing of a join */
};

/* `wanted` is NULL for the steps that were asked for when recording. Deinit even if this fails. */
MUST_CHECK struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                                      const struct step_numbers *wanted);
/* The same for one of many. Its steps are numbered and charged as `ranks`, which is borrowed, says.
 */
MUST_CHECK struct error *summary_init_among(struct summary *summary, struct capture_reader *reader,
                                            const struct step_numbers *wanted,
                                            const struct rank_set *ranks, size_t capture);
void summary_deinit(struct summary *summary);
#define AUTO_SUMMARY CLEANUP(summary_deinit)

/* The loop as the join knows it. NULL only if the capture has not been joined yet. */
static inline const struct rank_loop *summary_joined_loop(const struct summary *summary,
                                                          const struct loop *loop)
{
    return rank_set_find(summary->ranks, summary->capture, loop->index);
}

/* The probes' time in the job's own threads: their events times the benchmark's cost for each. */
uint64_t summary_probe_cost_ns(const struct summary *summary);

/* The worst of its hangs', its jobs' and its loops'. */
enum verdict_word summary_verdict(const struct summary *summary);

static inline struct judged_run summary_judged_run(const struct summary *summary)
{
    return (struct judged_run){summary->model, &summary->loads, &summary->loops};
}
