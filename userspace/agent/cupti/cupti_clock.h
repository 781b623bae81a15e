// SPDX-License-Identifier: BSD-2-Clause
/*
 * Converts CUPTI's times to CLOCK_MONOTONIC. CUPTI uses the wall clock, which can jump, so the two
 * clocks are compared at every flush. The agent does not register a clock with CUPTI: that cannot
 * be undone, and would give the job's own profiler wrong times.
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
    uint64_t offset_ns;   /* CUPTI's clock minus CLOCK_MONOTONIC, modulo 2^64 */
    uint64_t earliest_ns; /* offset_ns is valid for times from here to latest_ns */
    uint64_t latest_ns;
    /* The mapping before the last jump, kept while records from before the jump still arrive. */
    uint64_t former_offset_ns;
    uint64_t former_earliest_ns;
    uint64_t former_latest_ns;
};

/* Returns the mapping for records that are complete by now. Any thread may call this. */
struct clock_map cupti_clock_map(void);

/*
 * Converts `time_ns` in place. Returns false if the time is implausible, or could be from either
 * side of a jump.
 */
bool clock_map_convert(const struct clock_map *map, uint64_t *time_ns);
