// SPDX-License-Identifier: BSD-2-Clause
/* A whole capture, analysed: what every report and export is made from. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/capacity.h"
#include "analyze/hangs/hangs.h"
#include "analyze/ranks/ranks.h"
#include "capture/reader.h"

#define ACTIVITY_BUCKETS 65536

/* How many timeline events fall in each slice of the recording, roughly. */
struct activity {
    struct period period;
    uint64_t bucket_ns;
    uint64_t *events_before; /* ACTIVITY_BUCKETS + 1 running totals */
    size_t begun;            /* buckets, so far in the reading */
};

/* Running totals of CPU time, at a tick. */
struct load {
    uint64_t time_ns;
    uint64_t host_idle_ns;
    uint64_t job_running_ns;
};

struct summary {
    struct analysis *analysis;
    const struct model *model;
    VECTOR(struct loop_summary) loops; /* by rank, then the most time, but evaluation last */
    VECTOR(struct finding) findings;
    VECTOR(struct hang) hangs;
    bool picks_steps;
    struct step_numbers wanted;
    bool has_found_steps;
    struct step_numbers found; /* of the main loop, before any were left out */
    struct period period;      /* of the steps that were picked, or else the recording */
    VECTOR(struct load) loads;
    struct activity activity;
    struct capacity capacity;
    char *no_gpu_reason; /* NULL if GPU work was recorded */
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

/* How many more CPUs the thread could have used while the loop ran. False if that is not known. */
bool summary_spare_cpus(const struct summary *summary, const struct loop_summary *loop,
                        const struct thread *thread, double *cpus);
