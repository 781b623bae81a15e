// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of a process's GPU work, from which steps are accounted. It is capped. What the
 * cap drops shows as not measured, never as zero.
 */
#pragma once

#include "analyze/step.h"
#include "model/gpu_devices.h"

struct past_op {
    struct period period;
    struct gpu_call launch;
    uint64_t pageable_bytes;
    uint8_t device;
    uint8_t kind; /* enum gpu_op_kind */
    uint8_t work; /* enum gpu_work */
    bool is_pageable;
    bool holds_host; /* a copy whose call waits for the work ahead of it */
};

struct gpu_history {
    VECTOR(struct past_op) ops;    /* by end */
    VECTOR(struct gpu_call) syncs; /* the same */
    VECTOR(struct gpu_memory_use) memory;
    struct period_set busy;
    uint64_t longest_lag_ns; /* from the start of a launch, or of work with none, to its end */
    uint64_t longest_copy_call_ns;
    uint64_t longest_sync_ns;
    uint64_t whole_since_ns;
    uint64_t dropped; /* by the cap */
};

void gpu_history_add(struct gpu_history *history, const struct gpu_op *op);
void gpu_history_add_sync(struct gpu_history *history, const struct gpu_call *call);
void gpu_history_add_memory(struct gpu_history *history, const struct gpu_memory_use *use);
void gpu_history_forget_before(struct gpu_history *history, uint64_t time_ns);
void gpu_history_deinit(struct gpu_history *history);

struct past_ops {
    const struct past_op *first, *end;
};

/* Takes in every operation that was launched, queued or running in the period, and some more. */
struct past_ops gpu_history_ops_around(const struct gpu_history *history, struct period period);

static inline bool was_launched_in(const struct past_op *op, struct period period)
{
    return op->launch.thread && op->launch.period.start_ns >= period.start_ns &&
           op->launch.period.start_ns < period.end_ns;
}

/* GPU work belongs to the step that holds its launch call, on whichever thread. */
void gpu_history_account(const struct gpu_history *history, struct step *step,
                         const struct step_detail *detail);
