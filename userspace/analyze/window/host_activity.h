// SPDX-License-Identifier: BSD-2-Clause
/*
 * When a process is known to have computed, with no word from the scheduler: from another
 * profiler's operators, or from its CUDA calls.
 */
#pragma once

#include "analyze/core/step.h"

/* The innermost Python frame that lasted, at each moment of one thread. */
struct thread_frames {
    const struct thread *thread;
    VECTOR(struct frame_span) spans; /* disjoint, and in order */
};

struct host_activity {
    VECTOR(struct thread_frames) frames;
    struct period_set computing;
    struct period_set exchanging; /* in gloo's collectives */
};

void host_activity_add_call(struct host_activity *activity, struct period call);
void host_activity_add_op(struct host_activity *activity, const struct record *record);
/* Frames must come in order of their ends. */
void host_activity_add_frame(struct host_activity *activity, const struct thread *thread,
                             struct period period, const struct stack *stack);
void host_activity_forget_before(struct host_activity *activity, uint64_t time_ns);
void host_activity_deinit(struct host_activity *activity);

/* Gives what it can of the unseen segments from `first` on a state. With a thread, its Python
 * frames count too: they may be waits, which matters only where no idle GPU makes both a loss. */
void host_activity_explain(const struct host_activity *activity, const struct thread *thread,
                           segment_list *segments, size_t first);
