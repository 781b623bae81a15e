// SPDX-License-Identifier: BSD-2-Clause
/* The result of analysing one capture. Every report and export is made from it. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/findings/verdict.h"
#include "analyze/hangs/hangs.h"
#include "analyze/ranks/ranks.h"
#include "analyze/summary/event_density.h"
#include "analyze/summary/phases.h"
#include "analyze/summary/step_spool.h"
#include "capture/reader.h"

/* Where to find a capture's loops among the ranks of their jobs. */
struct summary_join {
    const struct rank_set *ranks; /* own_ranks, unless the capture is one of many */
    size_t capture;               /* this capture's index in `ranks` */
    struct rank_set own_ranks;
};

/* Made by summary_init, in summarize.h. */
struct summary {
    struct analysis *analysis;
    const struct model *model;
    loop_list loops;       /* sorted by rank, then with evaluation last, then longest first */
    finding_list findings; /* the most time lost first */
    finding_list minor;    /* causes that are listed, but are not findings */
    hang_list hangs;
    phase_list phases;
    cpu_load_list loads;
    VECTOR(char *) warnings;
    char *no_gpu_reason; /* NULL if GPU work was recorded */
    bool uses_gpu;       /* the job used a GPU, whether or not its work was recorded */

    bool picks_steps;     /* only a range of steps was asked for */
    struct period period; /* spans the picked steps, or else the whole recording */
    bool has_found_steps; /* `found` is set */
    /* The step numbers of the loop with the most steps, before any selection. */
    struct step_numbers found;

    struct summary_join join;
    struct event_density density;
    struct step_spool spool;
};

void summary_deinit(struct summary *summary);
#define AUTO_SUMMARY CLEANUP(summary_deinit)

/* Returns the loop's entry in the rank set. NULL only if the capture is not yet in a rank set. */
static inline const struct rank_loop *summary_joined_loop(const struct summary *summary,
                                                          const struct loop *loop)
{
    return rank_set_find(summary->join.ranks, summary->join.capture, loop->index);
}

/*
 * Returns the process's longest loop, or NULL if it has none. An evaluation loop is chosen only if
 * the process has no other kind.
 */
const struct loop_summary *summary_main_loop(const struct summary *summary, uint32_t pid);

/* Estimates the probes' time in the job's threads: events times the benchmarked cost of each. */
uint64_t summary_probe_cost_ns(const struct summary *summary);

/* The worst verdict among the summary's hangs, jobs and loops. */
enum verdict_kind summary_verdict(const struct summary *summary);

static inline struct verdict_context summary_verdict_context(const struct summary *summary)
{
    return (struct verdict_context){.model = summary->model,
                                    .window = analysis_window(summary->analysis),
                                    .loads = &summary->loads,
                                    .loops = &summary->loops};
}
