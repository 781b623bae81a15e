// SPDX-License-Identifier: BSD-2-Clause
/*
 * How fast a job usually steps. Loaders deliver in bursts, so steps are judged in stretches of a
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
    uint64_t length_ns; /* of its steps, each with the gap before it */
    uint64_t input_ns;
    uint64_t longest_ns;
    /* Against the job's norm. */
    bool is_slow;
    uint64_t extra_work_ns; /* outside input, if it is slow */
};

/* Each is the median over the recent stretches, and 0 until there are two. */
enum baseline_statistic {
    BASELINE_MEAN,
    BASELINE_MEAN_WORK,
    BASELINE_LONGEST,
    BASELINE_STATISTICS,
};

/* A zeroed one knows nothing. */
struct step_baseline {
    struct step_window open;
    size_t window_count;
    uint64_t recent_ns[BASELINE_STATISTICS][BASELINE_WINDOWS];
    uint64_t median_ns[BASELINE_STATISTICS];
};

void step_window_add_step(struct step_window *window, struct period step, uint64_t input_ns);

/* Whether the open stretch is long enough to be judged. */
bool step_baseline_window_is_full(const struct step_baseline *baseline);

/* Judges the open stretch, and learns from it. With a factor of 0, none is slow. */
struct step_window step_baseline_close_window(struct step_baseline *baseline, double slow_factor);
