// SPDX-License-Identifier: BSD-2-Clause
/* Puts the top of a tally into a few words. Each returns a new string, or NULL if it is empty. */
#pragma once

#include "analyze/findings/tally.h"
#include "analyze/step.h"

/* "python (pid 7)", "loader (thread 9)". Never NULL. */
char *name_thread(const struct thread *thread);

/* "in poll on pipe:[7]". Either may be NULL. Never NULL. */
char *describe_wait(const char *syscall, const char *resource);

/* "the training thread", "pt_data_worker (pids 11, 12)" */
char *name_threads(const struct tally *threads, const struct thread *step_thread);

/* "/data/a.bin", "/data/a.jpg and 3,412 more in /data" */
char *name_resources(const struct tally *resources);

#define MAX_SITES 3

/* A function that stacks have as their site, and the longest of those stacks. */
struct site {
    const struct stack *stack;
    const struct frame *frame;
    uint64_t time_ns;
};

/* Finds those with a fair share of the time, the most first. `in_leaves` takes innermost frames. */
size_t find_sites(const struct tally *stacks, bool in_leaves, struct site sites[MAX_SITES]);

/* The innermost frame of `stack` that most of the tally's time was spent beneath, or NULL. */
const struct frame *dominant_frame(const struct tally *stacks, const struct stack *stack);
