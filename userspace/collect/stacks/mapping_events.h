// SPDX-License-Identifier: BSD-2-Clause
/*
 * Perf events that report executable mappings, forks, execs and exits. The events are per CPU,
 * because a per-task event would add work to each of the job's context switches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "collect/proc/space_change.h"

struct mapping_events;

MUST_CHECK struct error *mapping_events_create(struct mapping_events **events);
void mapping_events_destroy(struct mapping_events *events);

/* Returns a descriptor that becomes readable once each time that new changes arrive. */
int mapping_events_wake_fd(const struct mapping_events *events);

/*
 * Delivers the changes in all processes since the last call, in time order. Returns the number of
 * changes that were lost.
 */
uint64_t mapping_events_drain(struct mapping_events *events, space_change_sink *sink,
                              void *context);
