// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of a step thread and of a process's GPU work, from which steps are accounted.
 * Both are capped. What a cap drops shows as not measured, never as zero.
 */
#pragma once

#include "analyze/steps.h"
#include "model/observer.h"

struct past_interval {
    struct period period;
    enum thread_state state;
    const char *syscall;
    const char *resource;
};

struct thread_history {
    VECTOR(struct past_interval) intervals;
};

/* Names are kept in `strings`. */
void thread_history_add(struct thread_history *history, struct string_pool *strings,
                        const struct interval *interval);
void thread_history_forget_before(struct thread_history *history, uint64_t time_ns);

/* Fills in the step's states and waits. detail->inputs must be its input waits. */
void thread_history_account(const struct thread_history *history, struct step *step,
                            struct step_detail *detail);

struct past_op {
    struct period period;
    uint64_t launch_ns; /* UINT64_MAX if no launch call was recorded */
    uint32_t device;
    bool is_kernel;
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
