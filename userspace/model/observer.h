// SPDX-License-Identifier: BSD-2-Clause
/*
 * The callbacks by which the model reports to its one observer, and their arguments. Strings are
 * valid only during the call, unless a comment says otherwise.
 */
#pragma once

#include "base/clock.h"
#include "model/threads.h"

/*
 * A period that a thread spent in one state. A thread's intervals come in order, possibly with
 * gaps.
 */
struct interval {
    struct period period;
    enum thread_state state;
    bool continues; /* extends the previous interval, which was reported before it ended */
    const struct cycle_record *cycle;
};

/* A span is a named range from NVTX, PyTorch or the API. */
struct span {
    const struct thread *thread; /* the thread on which it began */
    uint64_t serial;             /* the same at its beginning and its end */
    enum mark_source source;
    bool nests;  /* a push/pop range, as opposed to a start/end range */
    bool is_cut; /* no end was seen, so the period ends when the model dropped the span */
    struct period period;
    const char *name;
    int64_t begin_value; /* the values of its two marks */
    int64_t end_value;
};

/* A CUDA call. Its strings last as long as the model, and any may be NULL. */
struct gpu_call {
    struct period period;
    const struct thread *thread;
    const char *name;
    const char *operator_name;
    const char *python; /* the Python stack */
};

enum gpu_work {
    WORK_COMPUTE = 1 << 0,
    WORK_COLLECTIVE = 1 << 1, /* its kernels spin while they wait for other ranks */
    WORK_COPY = 1 << 2,       /* a copy or a memset */
    ANY_WORK = (1 << 3) - 1,
};

#define MAX_GROUPED_CALLS 4 /* a pipeline stage sends to and receives from both neighbours */

/* The calls that one NCCL kernel carries out: one collective, or a few sends and receives. */
struct collective_group {
    size_t count;
    struct collective_record calls[MAX_GROUPED_CALLS];
};

struct gpu_op {
    struct period period;               /* never starts before its launch does */
    const struct gpu_op_record *record; /* its name lasts as long as the model */
    struct gpu_call launch;             /* launch.thread is NULL if no launch was recorded */
    enum gpu_work work;
    const struct collective_group *collectives; /* NULL unless they are known */
};

struct gpu_memory_use {
    uint64_t time_ns;
    uint64_t held_bytes; /* allocated from the driver */
    uint64_t used_bytes; /* the part that tensors occupy */
    bool has_used;       /* used_bytes is known */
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
    /* `use` is the sum over all the process's devices. */
    void (*gpu_memory)(void *context, uint32_t pid, const struct gpu_memory_use *use);
    void (*host_op)(void *context, const struct thread *thread, const struct record *record);
    void (*memory)(void *context, const struct memory_process *process,
                   const struct memory_reading *reading);
    /*
     * Operations come in order of their ends, and up to a second late, since a launch call can
     * return after the work that it launched has ended.
     */
    void (*gpu_op)(void *context, const struct gpu_op *op);
};

#define NOTIFY(observer, event, ...)                                                               \
    ((observer)->event ? (observer)->event((observer)->context, __VA_ARGS__) : (void)0)
