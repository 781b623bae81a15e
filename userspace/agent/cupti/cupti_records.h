// SPDX-License-Identifier: BSD-2-Clause
/* Which CUDA calls matter, and how CUPTI's records become messages to the collector. */
#pragma once

#include "agent/cupti/cupti_clock.h"

/* Set to "whole", it has each launch of a CUDA graph recorded as one kernel. */
#define GRAPHS_VARIABLE "STALLPLANE_CUDA_GRAPHS"

/* Learns the calls from their names. Do it before enabling anything. */
void cupti_classify_calls(const struct cupti *cupti);

/* Switches off the calls of a kind that queue no work and wait for none. Enabling it undoes this.
 */
void cupti_disable_other_calls(const struct cupti *cupti, enum activity_kind kind);

/* What decides which fields records have, and which known bugs they may show. */
struct cupti_run {
    uint32_t version; /* cuptiGetVersion's, or 0 */
    bool is_late;     /* CUDA was running first */
    bool is_repeated;
};

void cupti_forward_record(const void *record, const struct cupti_run *run,
                          const struct clock_map *clock, bool is_forced);
