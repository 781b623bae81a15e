// SPDX-License-Identifier: BSD-2-Clause
/* Which loop of each run is compared, and what a reader must know about the pair. */
#pragma once

#include "analyze/comparison.h"

/* Analyses the runs, and fills in the rest of each. */
MUST_CHECK struct error *choose_compared_loops(struct compared_run runs[SIDES]);

/* What a loop's steps were accounted from. */
enum sight {
    SEES_STEPS = 1 << 0,
    SEES_INPUT = 1 << 1,
    SEES_THREADS = 1 << 2,
    SEES_GPU = 1 << 3,
    SEES_RANKS = 1 << 4,
};
unsigned sights_of(const struct compared_run *run);

void warn_of_comparison(struct comparison *comparison);
