// SPDX-License-Identifier: BSD-2-Clause
/* The curves of host and GPU memory. */
#pragma once

#include "export/timeline/timeline.h"

/* Chooses the curves, so call this first. Returns the most events that they can add. */
uint64_t timeline_plan_memory(struct timeline *timeline, uint64_t event_budget);
void timeline_add_memory(void *context, const struct memory_process *process,
                         const struct memory_reading *reading);
void timeline_add_memory_rows(struct timeline *timeline);
void timeline_free_memory_curves(struct timeline *timeline);
