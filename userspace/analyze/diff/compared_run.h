// SPDX-License-Identifier: BSD-2-Clause
/* One side of a comparison: a run, and the loop of it that is compared. */
#pragma once

#include "analyze/summary/capture_set.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

struct compared_run {
    const char *name;       /* as the user gave it; borrowed */
    struct capture_set set; /* analysed only if it has several captures */
    struct summary summary; /* of the capture that has the loop */
    struct capture_reader *reader;
    const struct rank_loop *joined;  /* NULL if it has no steps */
    const struct loop_summary *loop; /* the same */
    bool is_complete;
    char *hang;                      /* the longest, in words; NULL if it has none */
    enum verdict_kind verdict;       /* of that capture, or a hang in any */
    const struct run_phase *startup; /* NULL if it was not recorded */
};

/* Analyses the runs, and fills in the rest of each. */
MUST_CHECK struct error *choose_compared_loops(struct compared_run runs[SIDES]);

/* A mask of enum data_source. */
unsigned data_sources_of(const struct compared_run *run);

/* All the run's loops, joined. */
const struct rank_set *compared_ranks(const struct compared_run *run);
