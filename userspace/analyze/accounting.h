// SPDX-License-Identifier: BSD-2-Clause
/* Works out where the time went in one step and in the gap before it, from the window. */
#pragma once

#include "analyze/steps/loop_state.h"
#include "analyze/window/host_activity.h"

/* The recorded data that is used to account for a step. */
struct accounting_data {
    struct thread_window *window; /* not const: the stacks of CUDA calls are added to it */
    const struct host_activity *activity;
    const struct period_set *optimizer;   /* when the step thread was in an optimiser */
    const struct period_set *evaluations; /* the steps of the step thread's evaluation loops */
    /* The critical path, as far as it was walked before the step ended. */
    const struct walked_path *walked;
    const struct gpu_window *gpu; /* NULL if there is no GPU data */
    bool gpu_lost_records;        /* the step overlaps a period that lost many GPU records */
};

/*
 * The context for walking a thread's critical path. `state` is NULL if the thread has no steps yet.
 */
struct path_context path_context_of(const struct accounting_data *data, const struct thread *thread,
                                    const struct loop_state *state);

/* Call this for a loop's steps in order. Overwrites `detail`. */
struct step account_for_step(const struct accounting_data *data, struct loop_state *state,
                             const struct found_step *found, struct step_detail *detail);
