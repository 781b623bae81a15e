// SPDX-License-Identifier: BSD-2-Clause
/* The rows of steps, and the derived events from which XProf works out its step pages. */
#pragma once

#include "export/timeline/timeline.h"

/* Returns how many steps were too many to show. */
size_t timeline_add_steps(struct timeline *timeline);
size_t timeline_shown_steps(const struct loop_summary *loop);
/* XProf counts only what is in a step, so one whose batch came before its mark starts earlier. */
struct period timeline_step_period(const struct step *step);
/* The index of the step whose such period holds this time, or steps.count. */
size_t timeline_step_at(const struct loop_summary *loop, uint64_t time_ns);
void timeline_add_causes(struct timeline *timeline, struct row *row,
                         const struct loop_summary *loop);
