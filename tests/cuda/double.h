// SPDX-License-Identifier: BSD-2-Clause
/*
 * The stand-in for a GPU: libcuda.so.1 simulates a device, and libcupti.so.13 reports on it. Both
 * are compiled against NVIDIA's headers and know nothing of ours. They prove our logic, and say
 * nothing of NVIDIA's behaviour or cost. They abort where the real ones would hang or corrupt.
 *
 * Faults, from the environment:
 *   DOUBLE_DRIVER_VERSION=N   what cuDriverGetVersion answers (13000)
 *   DOUBLE_FAIL=FUNCTION:N    that CUPTI function returns N
 *   DOUBLE_UNTIMED_EVERY=N    every Nth kernel has no timestamps
 *   DOUBLE_DROP_EVERY=N       every Nth kernel is dropped, and counted
 */
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

/* Times are CLOCK_MONOTONIC. */
struct double_op {
    CUpti_ActivityKind kind;
    uint32_t device;
    uint32_t stream;
    uint64_t start_ns; /* 0: as soon as its stream is free */
    uint64_t duration_ns;
    const char *name;
    int32_t grid[3];
    int32_t block[3];
    uint16_t registers;
    int32_t shared_bytes;
    uint64_t bytes;
    CUpti_ActivityMemcpyKind direction;
    CUpti_ActivityMemoryKind from;
    CUpti_ActivityMemoryKind to;
};

struct double_call {
    uint32_t runtime_id; /* either id may be 0; with both, the driver call is nested */
    uint32_t driver_id;
    uint64_t start_ns; /* 0: now */
    uint64_t end_ns;
    struct double_op *ops;
    size_t op_count;
    uint32_t correlation; /* filled in */
};

/* Queues the call's work and returns at once. */
void double_submit(struct double_call *call);

/* Launches one and waits for it: for Python, through ctypes. */
void double_run_kernel(uint64_t duration_ns);

/* Before cuInit. */
void double_name_device(const char *name);

/* Between the two libraries. */
extern void (*double_listener)(const struct double_call *call);
extern const char *double_device_name;
uint64_t double_now_ns(void);
void double_sleep_until(uint64_t time_ns);

/* For jobs that check what the tracer left switched on. */
bool double_is_recording(void);
