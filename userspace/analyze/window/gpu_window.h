// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent GPU work of one process, which is used to account for steps. Its size is capped. A
 * step whose data the cap dropped is reported as not measured, never as zero.
 */
#pragma once

#include "analyze/core/step.h"
#include "model/gpu_devices.h"

/*
 * Work needs this long after its launch call to reach the GPU. That delay counts as a cost of
 * launching, not as queueing.
 */
#define LAUNCH_LATENCY_NS (15 * MICROSECOND)
/* A copy up to this size, such as of a few scalars, is too quick to be worth optimising. */
#define SMALL_COPY_BYTES 65536

/* An op is a kernel, a copy or other work that a GPU ran. */
struct past_op {
    struct period period;
    struct gpu_call launch;
    uint64_t host_bytes;     /* the bytes copied to or from the host */
    uint32_t packed_kernels; /* the number of other kernels packed into this one */
    uint32_t overlap_ns;     /* how much the packed kernels' total time exceeds `period` */
    uint8_t device;
    uint8_t kind; /* enum gpu_op_kind */
    uint8_t work; /* enum gpu_work */
    bool is_pageable;
    bool blocks_host;      /* it is a copy whose call waits for the GPU work ahead of it */
    bool is_message;       /* a send or a receive between two ranks */
    bool has_nccl_payload; /* an NCCL payload identifies the collective */
    bool is_in_graph;
};

/* A hold is a CUDA call that blocks its thread, so that the thread cannot launch more work. */
enum hold_reason {
    HOLD_SYNC,
    HOLD_UPLOAD, /* a blocking copy to the GPU */
    HOLD_ALLOCATION,
    HOLD_LOADING, /* the driver compiles or loads a kernel */
    HOLD_REASONS,
};

struct past_hold {
    struct gpu_call call;
    uint8_t reason;  /* enum hold_reason */
    bool has_failed; /* the call failed because the GPU was out of memory */
};

struct device_window {
    uint32_t device;
    struct period_set busy;
};

struct gpu_window {
    VECTOR(struct past_op) ops;     /* sorted by end time */
    VECTOR(struct past_hold) holds; /* sorted by end time */
    VECTOR(struct gpu_memory_use) memory;
    struct period_set busy;
    VECTOR(struct device_window) devices;
    uint64_t longest_lag_ns; /* the longest time from an op's launch (or start) to its end */
    uint64_t longest_copy_call_ns;
    uint64_t longest_hold_ns;
    uint64_t complete_since_ns; /* the cap has dropped nothing from this time on */
    uint64_t packed_until_ns;
    uint64_t dropped; /* the number of items that the cap dropped */
};

void gpu_window_add(struct gpu_window *window, const struct gpu_op *op);
/* Ignores a call that is not a hold. */
void gpu_window_add_call(struct gpu_window *window, const struct gpu_call *call,
                         const struct gpu_call_record *record);
void gpu_window_add_memory(struct gpu_window *window, const struct gpu_memory_use *use);
void gpu_window_forget_before(struct gpu_window *window, uint64_t time_ns);

/*
 * Saves memory in a long step with many kernels. Merges each series of consecutive kernels launched
 * in the period `launched` into one op, and the short gaps between them into one gap. Totals stay
 * exact. No step may begin or end inside that period.
 */
void gpu_window_pack(struct gpu_window *window, struct period launched);
void gpu_window_deinit(struct gpu_window *window);

struct gpu_op_range {
    const struct past_op *first, *end;
};

/* Returns every op that was launched, queued or running in the period, and perhaps some others. */
struct gpu_op_range gpu_window_ops_around(const struct gpu_window *window, struct period period);

static inline bool was_launched_in(const struct past_op *op, struct period period)
{
    return op->launch.thread && op->launch.period.start_ns >= period.start_ns &&
           op->launch.period.start_ns < period.end_ns;
}

/*
 * Fills in the step's GPU totals. GPU work belongs to the step during which it was launched, by any
 * thread.
 */
void gpu_window_account(const struct gpu_window *window, struct step *step,
                        struct step_detail *detail);
