// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rows of steps, and the derived events from which XProf works out its step pages. A derived
 * event was not recorded as such, but is made from a step's totals or its waits for input.
 */
#pragma once

#include "export/timeline/timeline.h"

/* Adds the rows of steps. Returns the number of steps that were left out. */
size_t timeline_add_steps(struct timeline *timeline);
/* Returns how many of the loop's steps XProf gets, counting from the first. */
size_t timeline_shown_steps(const struct loop_summary *loop);
/*
 * The step's period for XProf, which counts only time inside steps. If the batch was fetched in the
 * gap before the step, the period includes that gap.
 */
struct period timeline_step_period(const struct step *step);
/* Returns the index of the step whose timeline_step_period holds `time_ns`, or steps.count. */
size_t timeline_step_at(const struct loop_summary *loop, uint64_t time_ns);
/* Adds the loop's stalls, and the growth and slow-step causes of its first `step_count` steps. */
void timeline_add_causes(struct timeline *timeline, struct row *row,
                         const struct loop_summary *loop, size_t step_count);
