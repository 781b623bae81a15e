// SPDX-License-Identifier: BSD-2-Clause
/* A torch.profiler trace, as the calls and ranges that each of its threads made. */
#pragma once

#include "base/vector.h"
#include "double.h"

enum action_kind {
    RANGE_POP,
    RANGE_PUSH,
    CALL
};

/* Times are on the trace's own clock. */
struct action {
    enum action_kind kind;
    uint64_t time_ns;
    uint64_t end_ns;
    const char *name;
    uint32_t runtime_id;
    uint32_t driver_id;
    int64_t correlation;
    struct double_op *ops;
    size_t op_count;
};

struct trace_thread {
    int64_t tid;
    VECTOR(struct action) actions; /* by time */
};

struct trace {
    VECTOR(struct trace_thread) threads;
    const char *device_name;
    uint64_t origin_ns; /* its earliest time */
};

/* Exits on a bad file. What it allocates lasts as long as the process. */
void trace_load(const char *path, struct trace *trace);
