// SPDX-License-Identifier: BSD-2-Clause
/* Builds a whole timeline except the rows of steps, which each format writes in its own way. */
#pragma once

#include "export/timeline/timeline.h"

/*
 * Reads the capture again, and keeps about `event_budget` events. Deinit the timeline even if this
 * fails.
 */
MUST_CHECK struct error *timeline_fill(struct timeline *timeline, const struct summary *summary,
                                       struct capture_reader *reader, uint64_t event_budget);

/* Returns a new string that says what was left out, or NULL if nothing was. */
char *timeline_omission(const struct timeline *timeline, size_t steps_left_out);

void timeline_deinit(struct timeline *timeline);
