// SPDX-License-Identifier: BSD-2-Clause
/* Takes the stacks of the job's threads from outside, without stopping them. */
#pragma once

#include "collect/sampler/sampled_job.h"
#include "collect/sampler/time_budget.h"
#include "collect/stacks/user_stacks.h"
#include "symbols/python_threads.h"

/* Zero this, and set `names.spaces` and `names.writer`. */
struct sampled_stacks {
    struct user_stacks names;
    struct python_walk_cache cache;
    struct python_frame frames[PROBE_PYTHON_DEPTH];
    struct stack_copy copy;
    struct time_budget holder_budget;
    struct known_holder {
        uint64_t inode;
        uint64_t seen_ns;
        uint32_t tid;
    } holders[16]; /* of file locks, indexed by a hash of the inode */
    uint64_t locks_read_ns;
};

/* Writes a CPU sample of a thread that is not blocked. */
void take_cpu_sample(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* Stores the stack of a blocked thread in its `wait`. */
void take_wait_stack(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* If the thread's new wait is for the GIL, makes the GIL's holder its waker. */
void find_gil_holder(struct sampled_stacks *stacks, struct sampled_thread *thread);

/* A file lock's holder is the last thread that stopped waiting for it, or else is looked up. */
void note_lock_acquired(struct sampled_stacks *stacks, const struct sampled_thread *thread,
                        uint64_t inode);
void look_up_lock_holder(struct sampled_stacks *stacks, const struct sampled_thread *thread);
/* Call when a wait for a file lock ends, to make the holder its waker. */
void assign_lock_holder(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* Writes the TRIGGER_ASLEEP stack of a wait that has not ended. */
void write_unfinished_wait(struct sampled_stacks *stacks, struct sampled_thread *thread);
