// SPDX-License-Identifier: BSD-2-Clause
/* Reads whether each thread has run since the previous sweep, and whether it is now blocked. */
#pragma once

#include "collect/sampler/sampled_job.h"
#include "collect/sampler/wait_reasons.h"

/* Zero this to initialise it. */
struct thread_states {
    VECTOR(struct blocked_call) calls; /* one for each of the job's active threads */
};

/*
 * Reads the thread's totals. If it has run, could run or has exited, adds it to the job's active
 * threads.
 */
void poll_thread(struct sampled_thread *thread);

/* Sets `is_blocked` or `has_exited` in each active thread, and fills in `calls`. */
void read_thread_states(struct thread_states *states, struct sampled_job *job);
