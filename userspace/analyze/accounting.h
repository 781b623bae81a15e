// SPDX-License-Identifier: BSD-2-Clause
/* Works out all that is known of one step, from the history. */
#pragma once

#include "analyze/gpu_history.h"
#include "analyze/history.h"
#include "analyze/loop_state.h"

/* Steps of a loop must come in order. `gpu` is NULL if there is no GPU data. Refills `detail`. */
struct step account_for_step(const struct history *history, const struct gpu_history *gpu,
                             struct loop_state *state, const struct found_step *found,
                             struct step_detail *detail);
