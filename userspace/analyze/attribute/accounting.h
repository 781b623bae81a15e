// SPDX-License-Identifier: BSD-2-Clause
/* Works out all that is known of one step, from the history. */
#pragma once

#include "analyze/steps/loop_state.h"
#include "analyze/window/host_activity.h"

/* What is known of the time around a step. */
struct step_sources {
    struct history *history; /* it gains the stacks of CUDA calls */
    const struct host_activity *activity;
    const struct gpu_history *gpu; /* NULL if there is no GPU data */
    bool gpu_has_holes;
};

/* Steps of a loop must come in order. Refills `detail`. */
struct step account_for_step(const struct step_sources *sources, struct loop_state *state,
                             const struct found_step *found, struct step_detail *detail);
