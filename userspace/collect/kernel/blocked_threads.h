// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the stacks of threads that are in long waits. No probe runs on such a thread, so the
 * collector reads its stack from outside, and builds the event that a probe would have sent.
 */
#pragma once

#include "collect/stacks/address_spaces.h"

struct blocked_thread {
    struct stack_event stack;
    struct python_frame frames[PROBE_PYTHON_DEPTH];
    bool has_copy; /* whether `copy` holds the native stack */
    struct stack_copy copy;
    uint32_t holder_tid; /* the holder of the awaited lock or the pipe's read end; 0 if unknown */
    char holder[16];     /* that thread's name */
};

struct blocked_threads {
    struct address_spaces *spaces;
    bool unwinds_main_threads;  /* false for a cgroup or host, where most are idle daemons' */
    uint64_t second_start_ns;   /* start of the current second, for limiting spent_ns */
    uint64_t spent_ns;          /* time spent on holders and native stacks in that second */
    struct blocked_thread last; /* storage for the result */
};

/* The result is valid until the next call. */
const struct blocked_thread *blocked_thread_read(struct blocked_threads *blocked_threads,
                                                 const struct blocked_thread_event *event);
