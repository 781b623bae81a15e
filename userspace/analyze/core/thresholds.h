// SPDX-License-Identifier: BSD-2-Clause
/* How much lost time matters. Verdicts, findings and comparisons all use these limits. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A loop is slow once all its causes together take this share: curing them would gain 1.25x. */
#define SLOW_PERCENT 20
/* A cause is listed from this share. */
#define LISTED_PERCENT 2
/* Less than a tenth of something is too little to name, or to put a verdict in doubt. */
#define MINOR_DIVISOR 10
/* A rare stall is still reported if it is this long. */
#define STALL_NS (500 * MILLISECOND)

/* Whether a loss is a large enough share of a step to name that step. */
static inline bool is_hit(uint64_t lost_ns, uint64_t typical_step_ns)
{
    return lost_ns > typical_step_ns / MINOR_DIVISOR;
}

static inline bool is_stall(uint64_t lost_ns, uint64_t typical_step_ns)
{
    return lost_ns / 5 >= typical_step_ns;
}

static inline bool has_percent(uint64_t time_ns, uint64_t whole_ns, double percent)
{
    return time_ns && 100 * (double)time_ns >= percent * (double)whole_ns;
}
