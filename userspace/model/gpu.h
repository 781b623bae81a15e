// SPDX-License-Identifier: BSD-2-Clause
/*
 * GPU work, joined to the calls that launched it, and what is known of each device and process. An
 * operation is "delivered" when it is passed to the observer. A launch is "matched" once an
 * operation with its correlation id has been delivered.
 */
#pragma once

#include "model/collective_calls.h"
#include "model/gpu_devices.h"
#include "model/gpu_health.h"
#include "model/gpu_losses.h"
#include "model/gpu_memory.h"

/* The first operation in a stream that was launched but has not been seen to end. */
struct unfinished_op {
    struct gpu_op_record record; /* with no duration */
    struct gpu_call launch;      /* launch.thread is NULL if the launch was not recorded */
    enum gpu_work work;
    struct collective_group collectives;
    uint64_t seen_ns; /* when it was reported as unfinished */
};

#define RECENT_STREAMS 16

struct gpu_process {
    uint32_t pid; /* 0: the whole job */
    enum gpu_state state;
    const char *detail; /* from its latest status record */
    bool was_traced;
    /*
     * The period in which its GPU work was traced. It ends at UINT64_MAX, unless tracing was
     * stopped early or cut short.
     */
    struct period traced;
    struct period_set pauses; /* periods inside `traced` with no tracing */
    uint64_t last_record_ns;
    uint64_t status_ns; /* the time of its latest status record */
    uint64_t devices;   /* a bit for each device that it used, by id modulo 64 */
    VECTOR(struct unfinished_op) unfinished;

    uint64_t matched_until_ns; /* the start of its latest matched launch */
    struct collective_calls collectives;
    struct {
        uint64_t key; /* the device and the stream */
        uint64_t end_ns;
    } streams[RECENT_STREAMS]; /* the end of the latest operation in each stream */
};

struct gpu {
    struct gpu_devices devices;
    struct gpu_memory memory;
    struct gpu_losses losses;
    struct gpu_health_table health;
    VECTOR(struct gpu_process) processes;
    uint64_t ops_without_launch;
    uint64_t ops_with_estimated_end;
    /* Operations that clock error put before their launch. Each was moved to the launch's start. */
    uint64_t ops_before_launch;

    bool has_uprobes;         /* uprobes report the CUDA calls that wait for the GPU */
    struct launch *unmatched; /* launches with no operation yet, oldest first */
    struct launch *matched;   /* ordered by the time of their latest operation */
    struct launch *multi_op;  /* matched launches that may have more operations, such as graphs */
    VECTOR(struct record) waiting_ops; /* not yet delivered, from `first_waiting` on */
    size_t first_waiting;
    uint64_t now_ns;
    struct {
        uint64_t second;
        /* The earliest launch matched in this second, and in the one before. */
        uint64_t launch_ns[2];
    } recent;
    struct string_pool strings;
};

void gpu_deinit(struct gpu *gpu);

/*
 * Handles GPU records, and also the start, tick and loss records. If the record is of a CUDA or
 * NCCL call, `thread` is the thread that made the call.
 */
void gpu_push(struct gpu *gpu, const struct observer *observer, const struct thread *thread,
              const struct record *record);

/* Delivers the operations that have waited long enough. UINT64_MAX delivers all. */
void gpu_advance(struct gpu *gpu, const struct observer *observer, uint64_t now_ns);

/* Returns the time before which all the process's launches appear to have been delivered. */
uint64_t gpu_complete_until_ns(const struct gpu *gpu, uint32_t pid);

const struct gpu_process *gpu_find_process(const struct gpu *gpu, uint32_t pid);

/* Estimates when the operation started: after its launch, and after earlier work in its stream. */
uint64_t unfinished_op_start_ns(const struct gpu_process *process, const struct unfinished_op *op);

/*
 * Whether the process's GPU work was traced through the end of this period, with no pause. Tracing
 * may have begun during the period.
 */
bool gpu_was_traced(const struct gpu *gpu, uint32_t pid, struct period period);
