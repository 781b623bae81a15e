// SPDX-License-Identifier: BSD-2-Clause
/*
 * The periods in which a process is known to have been computing, in a capture with no scheduling
 * data. The evidence is another profiler's operators and Python frames, or the process's CUDA
 * calls.
 */
#pragma once

#include "analyze/core/step.h"

/* The innermost imported Python frame at each moment of one thread. */
struct thread_frames {
    const struct thread *thread;
    VECTOR(struct frame_span) spans; /* disjoint, and in order */
};

struct host_activity {
    VECTOR(struct thread_frames) frames;
    struct period_set computing;
    struct period_set exchanging; /* when the process was in gloo's collectives */
};

void host_activity_add_call(struct host_activity *activity, struct period call);
void host_activity_add_op(struct host_activity *activity, const struct record *record);
/* Frames must come in order of their ends. */
void host_activity_add_frame(struct host_activity *activity, const struct thread *thread,
                             struct period period, const struct stack *stack);
void host_activity_forget_before(struct host_activity *activity, uint64_t time_ns);
void host_activity_deinit(struct host_activity *activity);

/*
 * Sets the state of the PATH_UNSEEN segments from index `first` on, where there is evidence, and
 * splits them as needed. If `thread` is not NULL, time in its Python frames counts as running too.
 * The thread may really be waiting in such a frame, so pass a thread only if there is a GPU
 * timeline: while the GPU idles, running and waiting are both lost time.
 */
void host_activity_explain(const struct host_activity *activity, const struct thread *thread,
                           segment_list *segments, size_t first);
