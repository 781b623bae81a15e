// SPDX-License-Identifier: BSD-2-Clause
/* An event from another profiler's file, in a form that is common to all formats. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* If two events have the same period, the kind that is listed first encloses the other. */
enum event_kind {
    EVENT_FRAME, /* a call of a Python function */
    EVENT_ANNOTATION,
    EVENT_OPERATOR,
    EVENT_CUDA_CALL, /* any CUDA call but a launch, a wait or an allocation */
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
    ROLE_INFERRED_STEP, /* a step that XProf inferred; used only if the job marked none */
    ROLE_FETCH,
    ROLE_EMPTY_FETCH, /* a fetch that may have found the end of the data */
    ROLE_BACKWARD,
    EVENT_ROLES,
};

/* A string is stored as its id in the event store's names. 0 means that there is none. */
struct event {
    struct period period;
    uint32_t serial; /* its position among the file's events */
    uint32_t name;
    uint32_t correlation; /* the id that links a GPU operation to its launch */
    uint16_t kind;        /* enum event_kind */
    uint16_t role;        /* enum event_role */
    union {
        struct {
            uint32_t track;         /* an index into the profile's tracks */
            uint32_t call_stack;    /* a string's id: an operator's Python frames */
            uint32_t operator_name; /* the operator that made a launch, if the file says */
            uint32_t caller_line;   /* the line from which a frame was called */
            int64_t step;           /* the step's number, if the event is a step */
        } host;
        struct {
            uint32_t device;
            uint32_t stream;
            uint32_t grid[3];
            uint32_t block[3];
            uint32_t registers;
            uint32_t static_shared_bytes;
            uint32_t dynamic_shared_bytes;
            uint32_t graph; /* the id of its CUDA graph, or 0 */
            uint64_t bytes;
            uint8_t kind; /* enum gpu_op_kind */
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
