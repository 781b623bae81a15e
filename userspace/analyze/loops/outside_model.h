// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the code in a training loop that is not the model, such as metrics, copies and bookkeeping.
 * Its Python frames look like those of a hand-written model or loss. The difference is that its
 * native stacks are mostly outside the framework.
 */
#pragma once

#include "analyze/core/segment.h"
#include "analyze/loops/extra_code.h"

/* The step thread's compute that has no known activity, by Python stack. Starts zeroed. */
struct unnamed_compute {
    struct time_totals all;
    struct time_totals outside_framework;
    bool has_backward_pass; /* a backward pass was seen in a known framework's native code */
};

void unnamed_compute_add(struct unnamed_compute *unnamed, const struct thread *step_thread,
                         const struct segment *segment);
void unnamed_compute_deinit(struct unnamed_compute *unnamed);

/*
 * Adds to `lines` the lines that mostly run outside the framework. `compute` holds all of the
 * loop's compute by stack, and must have been through time_totals_finish.
 */
void find_lines_outside_model(struct unnamed_compute *unnamed, const struct time_totals *compute,
                              struct id_set *lines);
