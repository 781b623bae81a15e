// SPDX-License-Identifier: BSD-2-Clause
/* Works out all that is known of one step, and of the gap before it, from the window. */
#pragma once

#include "analyze/steps/loop_state.h"
#include "analyze/window/host_activity.h"

/* What is known of the time around a step. */
struct accounting_data {
    struct thread_window *window; /* it gains the stacks of CUDA calls */
    const struct host_activity *activity;
    const struct period_set *optimizer;   /* when the step thread was in one */
    const struct period_set *evaluations; /* the steps of its evaluation loops */
    const struct walked_path *walked;
    const struct gpu_window *gpu; /* NULL if there is no GPU data */
    bool gpu_has_holes;
};

/* How the loop's thread is followed. `state` is NULL for a thread that has no steps yet. */
struct path_context path_context_of(const struct accounting_data *data, const struct thread *thread,
                                    const struct loop_state *state);

/* Steps of a loop must come in order. Refills `detail`. */
struct step account_for_step(const struct accounting_data *data, struct loop_state *state,
                             const struct found_step *found, struct step_detail *detail);
