// SPDX-License-Identifier: BSD-2-Clause
/* What the walk along a critical path starts from, and where it stands. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/window/thread_window.h"

/* When marks say that a thread was at an activity. Any may be NULL. */
struct marked_time {
    const struct period_set *input; /* NULL if no marks say when it waits for input */
    const struct period_set *optimizer;
};

/* The path of a thread's older time, walked before any step claimed it. */
struct walked_path {
    segment_list segments; /* in order, with no holes */
};

struct path_context {
    const struct thread_window *window;
    const struct thread *thread;
    struct marked_time marks;
    const struct walked_path *walked; /* may be NULL */
    uint64_t look_back_ns;            /* how long the making of one batch may take */
    uint64_t new_workers_from_ns;     /* a process born earlier is no longer starting */
};

struct path_position {
    const struct path_context *context;
    const struct thread *thread;
    const struct thread_past *past;
    const struct past_interval *interval;
    struct period period;  /* the part of the interval that is wanted */
    uint64_t delivered_ns; /* when the step thread's wait ended; unset on that thread */
    enum activity marked;
    bool is_input;
};

static inline bool is_on_step_thread(const struct path_position *place)
{
    return place->thread == place->context->thread;
}
