// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the code in a training loop that is not the model: metrics, copies, bookkeeping. No frame
 * names it, so it is told from a hand-written model or loss by the native code that it runs.
 */
#pragma once

#include "analyze/core/segment.h"
#include "analyze/loops/extra_code.h"

/* The step thread's compute that no activity names, by Python stack. A zeroed one is empty. */
struct unnamed_compute {
    struct time_totals all;
    struct time_totals outside_framework;
    bool trains; /* in a framework whose native code is known */
};

void unnamed_compute_add(struct unnamed_compute *unnamed, const struct thread *step_thread,
                         const struct segment *segment);
void unnamed_compute_deinit(struct unnamed_compute *unnamed);

/*
 * Adds to `lines` those that mostly run outside the framework. `compute` has all the loop's
 * compute, and is finished.
 */
void find_lines_outside_model(struct unnamed_compute *unnamed, const struct time_totals *compute,
                              struct id_set *lines);
