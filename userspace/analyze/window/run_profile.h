// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where each thread was over the whole recording, for the time that is in no step. It holds far
 * less than the window, and thins itself as it fills.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/window/thread_window.h"

struct run_profile {
    VECTOR(struct thread_profile *) by_index;
    size_t entries;
    struct time_totals busy; /* CPU time by stack: Python's, or else the native one */
};

void run_profile_deinit(struct run_profile *profile);

void run_profile_add_sample(struct run_profile *profile, const struct thread *thread,
                            const struct stack_sample *sample, bool is_on_cpu);
void run_profile_add_interval(struct run_profile *profile, const struct thread *thread,
                              const struct interval *interval);

/* Finishes `busy`. Add nothing after it. */
void run_profile_finish(struct run_profile *profile);

/* Adds the thread's wall time in the period to some totals of stacks. */
void run_profile_sum_period(const struct run_profile *profile, const struct thread *thread,
                            struct period period, struct time_totals *stacks);
