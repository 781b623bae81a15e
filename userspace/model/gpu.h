// SPDX-License-Identifier: BSD-2-Clause
/* GPU work, joined to the calls that launched it, and what is known of each device and process. */
#pragma once

#include "model/collective_calls.h"
#include "model/gpu_devices.h"
#include "model/gpu_health.h"
#include "model/gpu_losses.h"
#include "model/gpu_memory.h"

/* The first operation of a stream that was launched and has not been seen to end. */
struct unfinished_op {
    struct gpu_op_record record; /* with no duration */
    struct gpu_call launch;      /* its thread is NULL if none was recorded */
    enum gpu_work work;
    struct collective_group collectives;
    uint64_t seen_ns;
};

#define RECENT_STREAMS 16

struct gpu_process {
    uint32_t pid; /* 0: the whole job */
    enum gpu_state state;
    const char *detail;
    bool was_traced;
    struct period traced; /* ends with its last record if it was cut short, and as a rule never */
    struct period_set pauses; /* inside that */
    uint64_t last_record_ns;
    uint64_t status_ns;
    uint64_t devices; /* a bit for each that it used, by id modulo 64 */
    VECTOR(struct unfinished_op) unfinished;

    uint64_t answered_until_ns; /* the latest launch whose work has come */
    struct collective_calls collectives;
    struct {
        uint64_t key; /* the device and the stream */
        uint64_t end_ns;
    } streams[RECENT_STREAMS];
};

struct gpu {
    struct gpu_devices devices;
    struct gpu_memory memory;
    struct gpu_losses losses;
    struct gpu_health_table health;
    VECTOR(struct gpu_process) processes;
    uint64_t ops_without_launch;
    uint64_t ops_with_estimated_end;
    uint64_t ops_before_launch; /* by the two clocks; each was moved to its launch's start */

    bool has_uprobes;          /* on the calls that wait */
    struct launch *unanswered; /* oldest first */
    struct launch *answered;   /* by their latest operation */
    struct launch *lasting;    /* the same, of those that may have more, such as graphs */
    VECTOR(struct record) waiting_ops;
    size_t first_waiting;
    uint64_t now_ns;
    struct {
        uint64_t second;
        uint64_t launch_ns[2]; /* the earliest answered in this second, and in the one before */
    } recent;
    struct string_pool strings;
};

void gpu_deinit(struct gpu *gpu);

/* Takes the GPU kinds of record, the start, ticks and losses. `thread` is the caller, for a call.
 */
void gpu_push(struct gpu *gpu, const struct observer *observer, const struct thread *thread,
              const struct record *record);

/* Delivers the operations that have waited long enough. UINT64_MAX delivers all. */
void gpu_advance(struct gpu *gpu, const struct observer *observer, uint64_t now_ns);

/* All that the process launched before this time has been delivered, as far as can be told. */
uint64_t gpu_complete_until_ns(const struct gpu *gpu, uint32_t pid);

const struct gpu_process *gpu_find_process(const struct gpu *gpu, uint32_t pid);

/* When it had its turn: after its launch, and the work ahead of it in its stream. */
uint64_t unfinished_op_start_ns(const struct gpu_process *process, const struct unfinished_op *op);

/* Whether the process was traced through this period, or from some time in it. */
bool gpu_was_traced(const struct gpu *gpu, uint32_t pid, struct period period);
