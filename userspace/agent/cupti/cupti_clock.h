// SPDX-License-Identifier: BSD-2-Clause
/*
 * Puts CUPTI's times on CLOCK_MONOTONIC. CUPTI uses the wall clock, which can jump, so the two are
 * compared at every flush. We give it no clock of ours: that could never be taken back, and would
 * misdate the records of the job's own profiler.
 */
#pragma once

#include <stdbool.h>

#include "agent/cupti/cupti_abi.h"

/* Call before any record is made, and before each flush. */
void cupti_clock_calibrate(const struct cupti *cupti);

/* Whether another client has given CUPTI its own clock, as torch.profiler does. */
bool cupti_clock_was_replaced(const struct cupti *cupti);

/* All times but the offsets are CLOCK_MONOTONIC. */
struct clock_map {
    uint64_t offset_ns; /* of CUPTI's clock; it wraps if that is behind */
    uint64_t earliest_ns;
    uint64_t latest_ns;
    /* For a while after a jump, records from before it still arrive. */
    uint64_t former_offset_ns;
    uint64_t former_earliest_ns;
    uint64_t former_latest_ns;
};

/* For records that are complete by now. Any thread may call it. */
struct clock_map cupti_clock_map(void);

/* False for a time that cannot be right, or that could be from either side of a jump. */
bool clock_map_convert(const struct clock_map *map, uint64_t *time_ns);
