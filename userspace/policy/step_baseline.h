// SPDX-License-Identifier: BSD-2-Clause
/*
 * A job's usual step time. Data loaders deliver in bursts, so steps are compared in windows of a
 * second or more.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

#define BASELINE_WINDOWS 300

struct step_window {
    struct period period;
    uint64_t steps;
    uint64_t length_ns; /* the sum of its steps, each with the gap before it */
    uint64_t input_ns;
    uint64_t longest_ns; /* its longest step */
    /* These compare the window with the baseline, and are set when the window is closed. */
    bool is_slow;
    uint64_t extra_work_ns; /* if is_slow: how far its time outside input exceeds the baseline's */
};

/*
 * The statistics of a window: its mean step time, that mean without the time for input, and its
 * longest step.
 */
enum baseline_statistic {
    BASELINE_MEAN,
    BASELINE_MEAN_WORK,
    BASELINE_LONGEST,
    BASELINE_STATISTICS,
};

/* Zero it for a new job. */
struct step_baseline {
    struct step_window open; /* the window that steps are being added to */
    size_t window_count;     /* how many windows have been closed */
    uint64_t recent_ns[BASELINE_STATISTICS][BASELINE_WINDOWS]; /* the last windows, circular */
    uint64_t median_ns[BASELINE_STATISTICS]; /* each statistic's median; 0 before two windows */
};

void step_window_add_step(struct step_window *window, struct period step, uint64_t input_ns);

/* Whether the open window is long enough to be closed. */
bool step_baseline_window_is_full(const struct step_baseline *baseline);

/*
 * Compares the open window with the baseline, adds it to the baseline, and returns it. If
 * `slow_factor` is 0, no window is slow.
 */
struct step_window step_baseline_close_window(struct step_baseline *baseline, double slow_factor);
