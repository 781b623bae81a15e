// SPDX-License-Identifier: BSD-2-Clause
/*
 * A run profile is a timeline of each thread's stacks over the whole recording. It explains the
 * time outside steps. It is much coarser than the window, and loses resolution as it fills.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/window/thread_window.h"

struct run_profile {
    VECTOR(struct thread_profile *) by_index;
    size_t entries;          /* the number of timeline entries, over all threads */
    struct time_totals busy; /* CPU time by Python stack, or by native stack if there is none */
};

void run_profile_deinit(struct run_profile *profile);

void run_profile_add_sample(struct run_profile *profile, const struct thread *thread,
                            const struct stack_sample *sample, bool is_on_cpu);
void run_profile_add_interval(struct run_profile *profile, const struct thread *thread,
                              const struct interval *interval);

/* Calls time_totals_finish on `busy`. Add no samples or intervals afterwards. */
void run_profile_finish(struct run_profile *profile);

/* Adds the thread's wall time in the period to `stacks`, keyed by stack. */
void run_profile_sum_period(const struct run_profile *profile, const struct thread *thread,
                            struct period period, struct time_totals *stacks);
