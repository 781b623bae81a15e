// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of a process's GPU work, from which steps are accounted. It is capped. What the
 * cap drops shows as not measured, never as zero.
 */
#pragma once

#include "analyze/steps.h"
#include "model/observer.h"

struct past_op {
    struct period period;
    uint64_t launch_ns; /* UINT64_MAX if no launch call was recorded */
    uint32_t device;
    bool is_kernel;
    bool is_collective;
};

struct gpu_history {
    VECTOR(struct past_op) ops; /* by end */
    struct period_set busy;
    uint64_t longest_lag_ns;  /* from a launch to the end of its work */
    uint64_t longest_lead_ns; /* the other way: the two clocks agree only roughly */
    uint64_t whole_since_ns;
};

void gpu_history_add(struct gpu_history *history, const struct gpu_op *op);
void gpu_history_forget_before(struct gpu_history *history, uint64_t time_ns);
void gpu_history_deinit(struct gpu_history *history);

/* GPU work belongs to the step that holds its launch call, on whichever thread. */
void gpu_history_account(const struct gpu_history *history, struct step *step,
                         const struct step_detail *detail);
