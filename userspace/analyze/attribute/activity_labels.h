// SPDX-License-Identifier: BSD-2-Clause
/* Sets each segment's activity: from marks, then from library frames, and last by guessing. */
#pragma once

#include "analyze/attribute/writes.h"

/* What has been learnt from a loop's steps so far. Starts zeroed. */
struct activity_state {
    const struct stack *anchor; /* see fetch_evidence_for; may be NULL */
    bool has_trained;           /* if false, evaluation is the main work, not lost time */
    /* A backward pass ran in a gap, so the marks cover only part of each real step. */
    bool trains_between_steps;
    uint64_t workers_started;
    struct write_patterns writes;
};

struct activity_context {
    const struct thread_window *window;
    const struct thread *thread;
    const struct period_set *evaluations; /* the steps of the thread's evaluation loops */
    bool has_marked_input;
    bool is_evaluation;     /* the loop is evaluation, even if it computes gradients */
    uint64_t step_start_ns; /* earlier segments are in the gap before the step */
    uint64_t steps;         /* the number of steps so far, including this one */
};

/* `segments` covers a step and the gap before it, and must have its states set. */
void label_activities(const struct activity_context *context, struct activity_state *state,
                      segment_list *segments);
