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
};

/* Writes a CPU sample of a thread that is not blocked. */
void take_cpu_sample(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* Stores the stack of a blocked thread in its `wait`. */
void take_wait_stack(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* If the thread waits for a lock or the GIL, stores the holder as the wait's waker. */
void find_wait_holder(struct sampled_stacks *stacks, struct sampled_thread *thread);
/* Writes the TRIGGER_ASLEEP stack of a wait that has not ended. */
void write_unfinished_wait(struct sampled_stacks *stacks, struct sampled_thread *thread);
