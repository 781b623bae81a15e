// SPDX-License-Identifier: BSD-2-Clause
/* Thresholds for when lost time matters. Verdicts, findings and comparisons all use them. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/*
 * A loop is slow if its causes together take this share of its time. Removing them would make it
 * 1.25 times as fast.
 */
#define SLOW_PERCENT 20
/* Reports list a cause if it takes at least this share of a loop's time. */
#define LISTED_PERCENT 2
/* A share under 1 / MINOR_DIVISOR is too small to report, or to make a verdict unsure. */
#define MINOR_DIVISOR 10
/* A rare stall is still reported if it is this long. */
#define STALL_NS (500 * MILLISECOND)

/* Whether a step lost enough time to count as affected by a cause. */
static inline bool is_significant_loss(uint64_t lost_ns, uint64_t typical_step_ns)
{
    return lost_ns > typical_step_ns / MINOR_DIVISOR;
}

/* A stall is a loss of at least five typical steps. */
static inline bool is_stall(uint64_t lost_ns, uint64_t typical_step_ns)
{
    return lost_ns / 5 >= typical_step_ns;
}

/* Whether `time_ns` is nonzero and at least `percent` of `whole_ns`. */
static inline bool has_percent(uint64_t time_ns, uint64_t whole_ns, double percent)
{
    return time_ns && 100 * (double)time_ns >= percent * (double)whole_ns;
}
