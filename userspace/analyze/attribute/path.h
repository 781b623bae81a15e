// SPDX-License-Identifier: BSD-2-Clause
/* The state of a walk along a critical path: its fixed context and its current position. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/window/thread_window.h"

/* When a thread was in each activity, according to marks. Either pointer may be NULL. */
struct marked_time {
    const struct period_set *input; /* NULL if no marks say when the thread waits for input */
    const struct period_set *optimizer;
};

/* A thread's critical path that was walked early, before its step had ended. */
struct walked_path {
    segment_list segments; /* in order, each starting where the previous one ends */
};

struct path_context {
    const struct thread_window *window;
    const struct thread *thread; /* the step thread */
    struct marked_time marks;
    const struct walked_path *walked; /* may be NULL */
    uint64_t look_back_ns;            /* the longest time that making one batch may take */
    uint64_t new_workers_from_ns;     /* a process born before this is no longer starting up */
};

struct path_position {
    const struct path_context *context;
    const struct thread *thread;
    const struct thread_past *past;
    const struct past_interval *interval;
    struct period period; /* the part of the interval to classify */
    uint64_t wait_end_ns; /* when the step thread's wait ended; 0 on the step thread */
    enum activity marked;
    bool is_input;
};

static inline bool is_on_step_thread(const struct path_position *position)
{
    return position->thread == position->context->thread;
}
