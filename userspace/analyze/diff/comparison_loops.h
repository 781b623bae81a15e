// SPDX-License-Identifier: BSD-2-Clause
/* Which loop of each run is compared, and what a reader must know about the pair. */
#pragma once

#include "analyze/diff/comparison.h"

/* Analyses the runs, and fills in the rest of each. */
MUST_CHECK struct error *choose_compared_loops(struct compared_run runs[SIDES]);

/* What a loop's steps were accounted from. */
enum sight {
    DATA_STEPS = 1 << 0,
    DATA_INPUT = 1 << 1,
    DATA_THREADS = 1 << 2,
    DATA_GPU = 1 << 3,
    DATA_RANKS = 1 << 4,
};
unsigned data_sources_of(const struct compared_run *run);

void warn_of_comparison(struct comparison *comparison);
