// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of a process's GPU work, from which steps are accounted. It is capped. What the
 * cap drops shows as not measured, never as zero.
 */
#pragma once

#include "analyze/core/step.h"
#include "model/gpu_devices.h"

/* So long after its call, work is still on its way to the GPU, and that is a cost of launching. */
#define LAUNCH_LATENCY_NS (15 * MICROSECOND)
/* A copy of a number or two takes no time worth saving. */
#define SMALL_COPY_BYTES 65536

struct past_op {
    struct period period;
    struct gpu_call launch;
    uint64_t host_bytes;   /* copied to or from the host */
    uint32_t more_kernels; /* that have been packed into this one */
    uint32_t overlap_ns;   /* by which the sum of their times is more than its length */
    uint8_t device;
    uint8_t kind; /* enum gpu_op_kind */
    uint8_t work; /* enum gpu_work */
    bool is_pageable;
    bool holds_host; /* a copy whose call waits for the work ahead of it */
    bool is_message; /* a send or a receive between two ranks */
    bool is_named;   /* by NCCL's payload */
    bool is_in_graph;
};

/* Why a call keeps its thread from launching more. */
enum hold_reason {
    HOLD_SYNC,
    HOLD_UPLOAD,
    HOLD_ALLOCATION,
    HOLD_LOADING, /* the driver compiles or loads a kernel */
    HOLD_REASONS,
};

struct past_hold {
    struct gpu_call call;
    uint8_t reason; /* enum hold_reason */
    bool has_failed;
};

struct device_window {
    uint32_t device;
    struct period_set busy;
};

struct gpu_window {
    VECTOR(struct past_op) ops;     /* by end */
    VECTOR(struct past_hold) holds; /* the same */
    VECTOR(struct gpu_memory_use) memory;
    struct period_set busy;
    VECTOR(struct device_window) devices;
    uint64_t longest_lag_ns; /* from the start of a launch, or of work with none, to its end */
    uint64_t longest_copy_call_ns;
    uint64_t longest_hold_ns;
    uint64_t whole_since_ns;
    uint64_t packed_until_ns;
    uint64_t dropped; /* by the cap */
};

void gpu_window_add(struct gpu_window *window, const struct gpu_op *op);
/* Ignores a call that holds nothing up. */
void gpu_window_add_call(struct gpu_window *window, const struct gpu_call *call,
                         const struct gpu_call_record *record);
void gpu_window_add_memory(struct gpu_window *window, const struct gpu_memory_use *use);
void gpu_window_forget_before(struct gpu_window *window, uint64_t time_ns);

/*
 * Makes a long step's kernels take less room, if they are many, by packing runs of them into one
 * and their short gaps into one. Sums stay exact. No step may begin or end inside the period.
 */
void gpu_window_pack(struct gpu_window *window, struct period launched);
void gpu_window_deinit(struct gpu_window *window);

struct gpu_op_range {
    const struct past_op *first, *end;
};

/* Takes in every operation that was launched, queued or running in the period, and some more. */
struct gpu_op_range gpu_window_ops_around(const struct gpu_window *window, struct period period);

static inline bool was_launched_in(const struct past_op *op, struct period period)
{
    return op->launch.thread && op->launch.period.start_ns >= period.start_ns &&
           op->launch.period.start_ns < period.end_ns;
}

/* GPU work belongs to the step that holds its launch call, on whichever thread. */
void gpu_window_account(const struct gpu_window *window, struct step *step,
                        struct step_detail *detail);
