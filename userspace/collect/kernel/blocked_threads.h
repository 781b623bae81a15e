// SPDX-License-Identifier: BSD-2-Clause
/*
 * Threads in long waits. No probe runs on them, so their stacks are read from outside, and made
 * into the event that a probe would have sent.
 */
#pragma once

#include "collect/stacks/address_spaces.h"

struct blocked_thread {
    struct stack_event stack;
    struct python_frame frames[PROBE_PYTHON_DEPTH];
    bool has_copy;
    struct stack_copy copy;
    uint32_t holder_tid; /* of its lock, or of its pipe's read end; 0 if unknown */
    char holder[16];
};

struct blocked_threads {
    struct address_spaces *spaces;
    bool unwinds_main_threads; /* on a whole host, most are idle daemons' */
    uint64_t budget_from_ns;
    uint64_t spent_ns;
    struct blocked_thread last;
};

/* The result lasts until the next call. */
const struct blocked_thread *blocked_thread_read(struct blocked_threads *blocked_threads,
                                                 const struct blocked_thread_event *event);
