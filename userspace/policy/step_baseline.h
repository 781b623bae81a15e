// SPDX-License-Identifier: BSD-2-Clause
/*
 * How fast a job usually steps. Loaders deliver in bursts, so steps are judged in stretches of a
 * second or more.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

#define PACE_STRETCHES 300

struct stretch {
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
enum norm {
    NORM_MEAN,
    NORM_MEAN_WORK,
    NORM_LONGEST,
    NORMS,
};

/* A zeroed one knows nothing. */
struct pace {
    struct stretch open;
    size_t stretches;
    uint64_t recent_ns[NORMS][PACE_STRETCHES];
    uint64_t norm_ns[NORMS];
};

void stretch_add_step(struct stretch *stretch, struct period step, uint64_t input_ns);

/* Whether the open stretch is long enough to be judged. */
bool pace_has_stretch(const struct pace *pace);

/* Judges the open stretch, and learns from it. With a factor of 0, none is slow. */
struct stretch pace_take_stretch(struct pace *pace, double slow_factor);
