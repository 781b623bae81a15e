// SPDX-License-Identifier: BSD-2-Clause
/*
 * When a process is known to have computed, with no word from the scheduler: from another
 * profiler's operators, or from its CUDA calls.
 */
#pragma once

#include "analyze/step.h"

struct host_activity {
    struct period_set computing;
    struct period_set exchanging; /* in gloo's collectives */
};

void host_activity_add_call(struct host_activity *activity, struct period call);
void host_activity_add_op(struct host_activity *activity, const struct record *record);
void host_activity_forget_before(struct host_activity *activity, uint64_t time_ns);
void host_activity_deinit(struct host_activity *activity);

/* Gives what it can of the unseen segments from `first` on a state. */
void host_activity_explain(const struct host_activity *activity, segment_list *segments,
                           size_t first);
