// SPDX-License-Identifier: BSD-2-Clause
/* Fills a timeline's scene with all but the rows of steps, which each format has its own way. */
#pragma once

#include "export/timeline/timeline.h"

/* Reads the capture again. Deinit the timeline even if this fails. */
MUST_CHECK struct error *timeline_fill(struct timeline *timeline, const struct summary *summary,
                                       struct capture_reader *reader, uint64_t event_budget);

/* A new sentence that says what had to be left out, or NULL. */
char *timeline_omission(const struct timeline *timeline, size_t steps_left_out);

void timeline_deinit(struct timeline *timeline);
