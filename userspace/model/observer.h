// SPDX-License-Identifier: BSD-2-Clause
/* What the model tells its one observer. Strings are lent for the call, unless noted. */
#pragma once

#include "base/clock.h"
#include "model/threads.h"

/* A stretch of one thread's time in one state. A thread's come in order, and may leave holes. */
struct interval {
    struct period period;
    enum thread_state state;
    bool continues; /* the previous one, which was reported while it was still open */
    const struct cycle_record *cycle;
};

/* A named range from NVTX, PyTorch or the API. */
struct span {
    const struct thread *thread; /* on which it began */
    uint64_t serial;             /* the same at its beginning and its end */
    enum mark_source source;
    bool nests;  /* pushed and popped, and not started and ended */
    bool is_cut; /* its end was not seen, so the period ends where we gave up on it */
    struct period period;
    const char *name;
    int64_t begin_value; /* of its marks */
    int64_t end_value;
};

/* A CUDA call. Its strings last as long as the model, and any may be NULL. */
struct gpu_call {
    struct period period;
    const struct thread *thread;
    const char *name;
    const char *operator_name;
    const char *python;
};

enum gpu_work {
    WORK_COMPUTE = 1 << 0,
    WORK_COLLECTIVE = 1 << 1, /* its kernels spin while they wait for other ranks */
    WORK_COPY = 1 << 2,       /* or a memset */
    ANY_WORK = (1 << 3) - 1,
};

#define MAX_GROUPED_CALLS 4 /* a pipeline's stage sends to, and receives from, both neighbours */

/* The calls that one kernel of NCCL's serves: one collective, or a few messages. */
struct collective_group {
    size_t count;
    struct collective_record calls[MAX_GROUPED_CALLS];
};

struct gpu_op {
    struct period period;               /* it never starts before its launch does */
    const struct gpu_op_record *record; /* its name lasts as long as the model */
    struct gpu_call launch;             /* its thread is NULL if none was recorded */
    enum gpu_work work;
    const struct collective_group *collectives; /* NULL unless they are known */
};

struct gpu_memory_use {
    uint64_t time_ns;
    uint64_t held_bytes;
    uint64_t used_bytes;
    bool has_used;
};

struct memory_process;
struct memory_reading;

/* Any of the functions may be NULL. */
struct observer {
    void *context;
    void (*interval)(void *context, const struct thread *thread, const struct interval *interval);
    void (*syscall)(void *context, const struct thread *thread, const struct record *record);
    void (*stack)(void *context, const struct thread *thread, const struct record *record);
    void (*mark)(void *context, const struct thread *thread, const struct record *record);
    void (*span_begin)(void *context, const struct span *span);
    void (*span_end)(void *context, const struct span *span);
    void (*thread_start)(void *context, const struct thread *thread);
    void (*thread_exit)(void *context, const struct thread *thread, uint64_t time_ns);
    void (*gpu_call)(void *context, const struct gpu_call *call,
                     const struct gpu_call_record *record);
    void (*collective)(void *context, const struct collective_record *call);
    /* Of all the process's devices together. */
    void (*gpu_memory)(void *context, uint32_t pid, const struct gpu_memory_use *use);
    void (*host_op)(void *context, const struct thread *thread, const struct record *record);
    void (*memory)(void *context, const struct memory_process *process,
                   const struct memory_reading *reading);
    /* In order of their ends, a second late: a launch call can end after the work it launched. */
    void (*gpu_op)(void *context, const struct gpu_op *op);
};

#define NOTIFY(observer, event, ...)                                                               \
    ((observer)->event ? (observer)->event((observer)->context, __VA_ARGS__) : (void)0)
