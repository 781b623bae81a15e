// SPDX-License-Identifier: BSD-2-Clause
/* One event of another profiler's file, in a form that is the same for every format. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* Of two events with one period, the one whose kind is listed first is the outer. */
enum event_kind {
    EVENT_FRAME, /* of Python */
    EVENT_ANNOTATION,
    EVENT_OPERATOR,
    EVENT_CUDA_CALL, /* one that is none of the next three */
    EVENT_LAUNCH,
    EVENT_WAIT,
    EVENT_ALLOCATION,
    EVENT_GPU_OP,
    EVENT_DRIVER_WORK, /* such as compiling or loading a kernel */
    EVENT_GPU_MEMORY,
};

/* What an annotation or an operator says about steps. */
enum event_role {
    ROLE_NONE,
    ROLE_STEP,
    ROLE_GROUP, /* a step by XProf's grouping, which counts only if the job marked none */
    ROLE_FETCH,
    ROLE_DRY_FETCH, /* one that may have found no more data */
    ROLE_BACKWARD,
    EVENT_ROLES,
};

/* Texts are ids among the event store's names, and 0 if absent. */
struct event {
    struct period period;
    uint32_t serial; /* its place in the file */
    uint32_t name;
    uint32_t correlation;
    uint16_t kind;
    uint16_t role;
    union {
        struct {
            uint32_t track; /* among the profile's */
            uint32_t call_stack;
            uint32_t operator_name; /* of a launch, where the file gives it */
            uint32_t caller_line;   /* of a frame */
            int64_t step;
        } host;
        struct {
            uint32_t device;
            uint32_t stream;
            uint32_t grid[3];
            uint32_t block[3];
            uint32_t registers;
            uint32_t static_shared_bytes;
            uint32_t dynamic_shared_bytes;
            uint32_t graph;
            uint64_t bytes;
            uint8_t kind;
            uint8_t from_memory;
            uint8_t to_memory;
        } gpu;
        struct {
            uint32_t device;
            uint64_t held_bytes;
            uint64_t used_bytes;
        } memory;
    };
};

static inline bool is_on_host(const struct event *event)
{
    return event->kind < EVENT_GPU_OP;
}
