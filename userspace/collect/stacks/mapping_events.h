// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells when a process maps a file as code, and when address spaces come and go. The watch is per
 * CPU: one that the job inherited would add work to each of its context switches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "collect/proc/space_change.h"

struct mapping_events;

MUST_CHECK struct error *mapping_events_create(struct mapping_events **events);
void mapping_events_destroy(struct mapping_events *events);

/* Readable once after new changes. */
int mapping_events_wake_fd(const struct mapping_events *events);

/* Delivers the changes since the last call, in any process, in order. Returns how many were lost.
 */
uint64_t mapping_events_drain(struct mapping_events *events, space_change_sink *sink,
                              void *context);
