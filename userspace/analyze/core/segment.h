// SPDX-License-Identifier: BSD-2-Clause
/*
 * A segment is an interval of a loop with three labels: the state of the thread on the critical
 * path, the activity, and the GPU's state. Each label is set once, and together they give the
 * category.
 */
#pragma once

#include "analyze/core/categories.h"
#include "analyze/core/thresholds.h"
#include "analyze/stacks/stacks.h"
#include "base/clock.h"
#include "model/threads.h"

/*
 * Any pointer may be NULL, and all last as long as the analysis. The step thread is the thread that
 * runs the loop. If it waited for another thread, `period` is this segment's share of that wait.
 */
struct segment {
    struct period period;
    uint64_t lost_ns; /* the period's length, minus the time that GPU work overlapped */
    enum path_state state;
    enum activity activity;
    enum gpu_label gpu;
    enum category category;

    enum activity marked;   /* what a mark says that the step thread was doing */
    bool is_input;          /* the step thread was getting a batch */
    bool is_guess;          /* the activity was guessed from a function's name */
    bool is_running;        /* `thread` ran, or shared a CPU with threads on the same task */
    bool is_collecting;     /* `thread` was in Python's garbage collector */
    bool is_displacing;     /* `thread` is a loader that took a CPU from the model */
    bool is_in_first_batch; /* a new worker was making its first batch */
    bool is_from_stream;    /* the wait was for a peer that streams without requests */
    bool is_writing_output; /* the step thread was blocked writing to a terminal or a pipe */

    const struct thread *thread; /* the thread that the time is attributed to */
    const struct stack *python;
    const struct stack *native;
    const struct stack *step_python; /* where the step thread was meanwhile */
    uint64_t seen_ns;                /* when the stacks were taken, perhaps outside the period */
    const char *resource; /* a file, a peer, a lock, a cgroup, a preemptor's name or a CUDA call */
    /* A quota in thousandths of a CPU, a preemptor's pid, or the generations that gc collected. */
    uint32_t number;
    const char *pool;            /* the environment variable that limits a spinning thread pool */
    const struct thread *holder; /* the thread that held the lock or the CPU */
    const struct stack *holder_python;
    /* If `python` is NULL, the Python stack of the nearest thread that waited for `thread`. */
    const struct stack *awaited_in;
};

typedef VECTOR(struct segment) segment_list;

/* A framework's own threads are in the step thread's process, and have no Python frames. */
static inline bool is_framework_thread(const struct thread *thread,
                                       const struct thread *step_thread, bool runs_python)
{
    return thread && thread != step_thread && thread->pid == step_thread->pid && !runs_python;
}
