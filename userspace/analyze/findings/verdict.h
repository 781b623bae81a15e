// SPDX-License-Identifier: BSD-2-Clause
/* Decides a loop's verdict from the total time lost. docs/reference/causes.md has the rules. */
#pragma once

#include "analyze/findings/remedies.h"

/* The data of the whole run that a loop's verdict depends on. */
struct verdict_context {
    const struct model *model;
    const struct thread_window *window;
    const cpu_load_list *loads;
    const loop_list *loops;
};

/*
 * Sets the loop's `verdict` and `lost_ns`. Appends its causes, the most time lost first, to
 * `findings` if they make it SLOW or STALLS, and otherwise to `minor`. `straggler` is the finding
 * from comparing the ranks, or NULL.
 */
void decide_loop_verdict(const struct verdict_context *run, struct loop_summary *loop,
                         const struct finding *straggler, finding_list *findings,
                         finding_list *minor);

/*
 * Returns a finding for the cause, however small, with its evidence and remedies. If `names_steps`
 * is set, the evidence lists the affected steps.
 */
struct finding describe_cause(const struct verdict_context *run, const struct loop_summary *loop,
                              enum category cause, bool names_steps);

/* If the loop's warm-up is long, fills in a finding for its largest category and returns true. */
bool describe_long_warm_up(const struct verdict_context *run, const struct loop_summary *loop,
                           struct finding *finding);

/* Time whose cause is not known. */
uint64_t unexplained_ns(const struct recording *recording, const struct loop_totals *totals);

/* Returns a new sentence, without its capital. The loop must have a `killed_worker`. */
char *describe_killed_worker(const struct loop_summary *loop);
