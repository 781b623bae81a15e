// SPDX-License-Identifier: BSD-2-Clause
/* Judges each loop by what all its causes lose together. docs/reference/causes.md has the rules. */
#pragma once

#include "analyze/findings/remedies.h"

/* What a loop is judged among. */
struct verdict_context {
    const struct model *model;
    const cpu_load_list *loads;
    const loop_list *loops;
};

/*
 * Sets the loop's verdict and total. Appends its causes, the most time lost first, to `findings` if
 * they are why it is not OK, and otherwise to `minor`. `straggler` is the join's finding, or NULL.
 */
void decide_loop_verdict(const struct verdict_context *run, struct loop_summary *loop,
                         const struct finding *straggler, finding_list *findings,
                         finding_list *minor);

/* With its evidence and remedies, whatever its size. `names_steps` adds those that it hit. */
struct finding describe_cause(const struct verdict_context *run, const struct loop_summary *loop,
                              enum category cause, bool names_steps);

/* The part that took most of a loop's warm-up, for when that is long. False if it is not. */
bool describe_first_step(const struct verdict_context *run, const struct loop_summary *loop,
                         struct finding *finding);

/* Time whose cause is not known. */
uint64_t unexplained_ns(const struct recording *recording, const struct loop_totals *totals);
