// SPDX-License-Identifier: BSD-2-Clause
/* GPU work, joined to the calls that launched it, and what is known of each device and process. */
#pragma once

#include "model/observer.h"
#include "model/period_set.h"

struct gpu_device {
    uint32_t id;
    struct gpu_device_record properties; /* zeroed if CUPTI gave none */
    uint64_t kernels;
    uint64_t kernel_ns; /* a sum */
    uint64_t busy_ns;   /* a union, of kernels, copies and memsets */
    uint64_t copies;
    uint64_t copy_bytes;
    uint64_t memsets;
    struct period_set recently_busy;
    uint64_t forgotten_ns; /* what it lacks ended by this time */
};

static inline bool gpu_device_was_used(const struct gpu_device *device)
{
    return device->kernels || device->copies || device->memsets;
}

struct gpu_process {
    uint32_t pid; /* 0: the whole job */
    enum gpu_state state;
    const char *detail;
    bool was_traced;
    struct period traced; /* ends with its last record if it was cut short, else never */
    uint64_t last_record_ns;
};

struct gpu {
    VECTOR(struct gpu_device) devices; /* by id */
    VECTOR(struct gpu_process) processes;
    uint64_t ops_without_launch;

    struct launch *unanswered; /* oldest first */
    struct launch *answered;   /* by their latest operation */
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

/* Takes the four GPU kinds of record. `thread` is the caller, for a call. */
void gpu_push(struct gpu *gpu, const struct thread *thread, const struct record *record);

/* Delivers the operations that have waited long enough. UINT64_MAX delivers all. */
void gpu_advance(struct gpu *gpu, const struct observer *observer, uint64_t now_ns);

/* All work launched before this time has been delivered, as far as can be told. */
uint64_t gpu_settled_ns(const struct gpu *gpu);

const struct gpu_process *gpu_find_process(const struct gpu *gpu, uint32_t pid);
