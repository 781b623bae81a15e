// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stretch of a loop's time and its three labels: what the thread on the critical path was doing,
 * what that was for, and what the GPU was doing. Each is set once, and together they give the part.
 */
#pragma once

#include "analyze/core/categories.h"
#include "analyze/core/thresholds.h"
#include "analyze/stacks/stacks.h"
#include "base/clock.h"
#include "model/threads.h"

/*
 * Any pointer may be NULL, and all last as long as the analysis. Where the step thread waited for
 * another, the period is a share of that wait.
 */
struct segment {
    struct period period;
    uint64_t lost_ns; /* the period, less what GPU work hid */
    enum path_state state;
    enum activity activity;
    enum gpu_label gpu;
    enum category category;

    enum activity marked;   /* what a mark says that the step thread was doing */
    bool is_input;          /* the step thread was getting a batch */
    bool is_guess;          /* the activity rests on a function's name */
    bool is_running;        /* its thread was on a CPU, or sharing one with its own pool */
    bool is_collecting;     /* garbage */
    bool is_displacing;     /* the thread is a loader's, and had taken the model's CPU */
    bool is_in_first_batch; /* of a new worker */
    bool is_from_stream;    /* a peer that sends without being asked */
    bool is_writing_output; /* the step thread was blocked writing to a terminal or a pipe */

    const struct thread *thread;
    const struct stack *python;
    const struct stack *native;
    const struct stack *step_python; /* where the step thread was meanwhile */
    uint64_t seen_ns;                /* when the stacks were taken, perhaps outside the period */
    const char *resource; /* a file, a peer, a lock, a cgroup, a preemptor's name or a CUDA call */
    uint32_t number;  /* a quota in thousandths of a CPU, a preemptor's pid, or gc's generations */
    const char *pool; /* the variable that limits a thread pool that spun */
    const struct thread *holder; /* of the lock or the CPU */
    const struct stack *holder_python;
    const struct stack *awaited_in; /* for a thread with no Python: the nearest that waits for it */
};

typedef VECTOR(struct segment) segment_list;

/* Frameworks work on threads of their own: in the step thread's process, with no Python frames. */
static inline bool is_framework_thread(const struct thread *thread,
                                       const struct thread *step_thread, bool runs_python)
{
    return thread && thread != step_thread && thread->pid == step_thread->pid && !runs_python;
}
