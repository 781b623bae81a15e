// SPDX-License-Identifier: BSD-2-Clause
/* The activity of each segment: from marks, then from library frames, and last by a guess. */
#pragma once

#include "analyze/attribute/writes.h"

/* What a loop's steps so far have shown. A zeroed one has seen none. */
struct activity_state {
    const struct stack *anchor; /* a stack of its compute; may be NULL */
    bool has_trained;           /* else evaluation is its own work */
    bool trains_between_steps;  /* its marks hold only a part of each step */
    uint64_t workers_started;
    struct write_patterns writes;
};

struct activity_context {
    const struct thread_window *window;
    const struct thread *thread;
    const struct period_set *evaluations; /* the steps of the thread's evaluation loops */
    bool has_marked_input;
    bool is_evaluation;     /* the loop is, whatever gradients it takes */
    uint64_t step_start_ns; /* segments before it are of the gap */
    uint64_t steps;         /* so far, with this one */
};

/* Takes the segments of a step and of the gap before it, with their states. */
void label_activities(const struct activity_context *context, struct activity_state *memory,
                      segment_list *segments);
