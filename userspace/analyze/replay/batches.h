// SPDX-License-Identifier: BSD-2-Clause
/* Cuts the workers' time into batches. */
#pragma once

#include "analyze/replay/workload.h"

/*
 * Adds the batches and the workers' start-up to the workload, which must have its steps. With no
 * workers, use add_batch instead.
 */
void cut_into_batches(struct workload *workload, const struct recorded_loop *recorded,
                      const struct workers *workers);

/*
 * Adds a batch with these tasks, merged into a few. If `pace_ns` is not 0, the batch's data arrives
 * that long after the previous batch's, and that replaces its waits for the network.
 */
void add_batch(struct task_set *set, const task_list *tasks, double pace_ns);

/* Whether the step is counted in the workload's sums. */
static inline bool is_measured(const struct workload *workload, size_t step)
{
    return step < workload->set.steps.count && workload->set.steps.items[step].is_measured;
}

static inline struct task task_of_piece(const struct piece *piece)
{
    return (struct task){
        .time_ns = (double)piece->time_ns,
        .width = 1,
        .kind = piece->kind == PIECE_CPU ? TASK_CPU : TASK_WAIT,
        .category = piece->category,
    };
}
