// SPDX-License-Identifier: BSD-2-Clause
/* One side of a comparison: a run, and the loop in it that is compared. */
#pragma once

#include "analyze/summary/capture_set.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

struct compared_run {
    const char *name;       /* as the user gave it; borrowed */
    struct capture_set set; /* capture_set_analyse runs only if there are several captures */
    struct summary summary; /* summarises the capture that contains the compared loop */
    struct capture_reader *reader;
    const struct rank_loop *joined;  /* `loop` in the rank set; NULL if the run has no steps */
    const struct loop_summary *loop; /* NULL if the run has no steps */
    bool is_complete;
    char *hang;                      /* a description of the longest hang, or NULL */
    enum verdict_kind verdict;       /* the summary's verdict, or HANG if any capture hangs */
    const struct run_phase *startup; /* NULL if it was not recorded */
};

/* Analyses both runs, and chooses a loop in each. Their `name` and `set` must be filled in. */
MUST_CHECK struct error *choose_compared_loops(struct compared_run runs[SIDES]);

/* The kinds of data that the run's loop has, as a mask of enum data_source. */
unsigned data_sources_of(const struct compared_run *run);

/* All the run's loops, joined. */
const struct rank_set *compared_ranks(const struct compared_run *run);
