// SPDX-License-Identifier: BSD-2-Clause
/* Chooses which CUDA calls to record, and converts CUPTI's records to ring messages. */
#pragma once

#include "agent/cupti/cupti_clock.h"

/* If this variable is "whole", each launch of a CUDA graph is recorded as one kernel. */
#define GRAPHS_VARIABLE "STALLPLANE_CUDA_GRAPHS"

/* Classifies the CUDA calls by name. Call this before enabling any activity. */
void cupti_classify_calls(const struct cupti *cupti);

/* Disables the calls of this kind that the agent ignores. Enabling the kind again undoes this. */
void cupti_disable_other_calls(const struct cupti *cupti, enum activity_kind kind);

/* The conditions that determine which fields records have, and which CUPTI bugs may affect them. */
struct cupti_run {
    uint32_t version; /* cuptiGetVersion's, or 0 */
    bool is_late;     /* CUDA was running before tracing began */
    bool is_repeated; /* CUPTI was enabled before in this process */
};

/* Sends a record to every recording. `is_forced` says that it comes from a forced flush. */
void cupti_forward_record(const void *record, const struct cupti_run *run,
                          const struct clock_map *clock, bool is_forced);
