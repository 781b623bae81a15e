// SPDX-License-Identifier: BSD-2-Clause
/*
 * The test doubles for a GPU: libcuda.so.1 simulates a device, and libcupti.so.N reports on it.
 * Both are compiled against NVIDIA's headers and use none of stallplane's. They test stallplane's
 * logic, not NVIDIA's behaviour or cost. They abort where the real libraries would hang or corrupt
 * memory.
 *
 * Settings, from the environment:
 *   DOUBLE_DRIVER_VERSION=N   what cuDriverGetVersion answers (13000)
 *   DOUBLE_CUPTI_VERSION=N    what cuptiGetVersion answers (that of the headers)
 *   DOUBLE_LAG_MS=N           work starts this long after its launch
 *   DOUBLE_LEDGER=FILE        what really happens is appended, as lines of PID EVENT KEY=VALUE...
 *   DOUBLE_ITERATOR=FILE      NVIDIA's own libcupti walks each buffer too, and must agree
 *   DOUBLE_EARLY_DEVICES=1    the driver describes its devices before it loads the agent
 *   DOUBLE_MIG=1              the two devices are slices of one card
 *
 * Faults:
 *   DOUBLE_FAIL=FUNCTION:N    that CUPTI function returns N
 *   DOUBLE_HANG=FUNCTION      that one never returns
 *   DOUBLE_REFUSE_KIND=N      that kind of activity is "not compatible"
 *   DOUBLE_KEEP_BUFFERS=N     with each buffer, N more are requested and never returned
 *   DOUBLE_UNTIMED_EVERY=N    every Nth kernel has no timestamps
 *   DOUBLE_BACKWARD_EVERY=N   every Nth kernel ends before it starts
 *   DOUBLE_MISTIMED_EVERY=N   every Nth kernel is a day late
 *   DOUBLE_EARLY_EVERY=N      every Nth kernel is dated just before its launch
 *   DOUBLE_DROP_EVERY=N       every Nth kernel is dropped, and counted
 *   DOUBLE_UNTIMED_AFTER=N    after N kernels, none has timestamps
 *   DOUBLE_FATAL_AFTER=N      after N kernels, CUPTI has a fatal error and finalises itself
 *   DOUBLE_STEP_AFTER=N       after N kernels, its wall clock jumps by DOUBLE_STEP_MS
 */
#pragma once

/* Avoids cupti.h, which needs the CUDA runtime's headers of exactly the same release. */
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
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
    uint32_t result;
    bool is_internal; /* the driver's own launch, outside any public call */
};

/* Queues the call's work and returns at once. The work of a graph launch gets a graph id. */
void double_submit(struct double_call *call);

/* Launches a kernel and waits for it. Python calls this through ctypes. */
void double_run_kernel(uint64_t duration_ns);

/* Queues a kernel and returns at once. */
void double_launch_kernel(uint64_t duration_ns, uint32_t stream);

/* Queues a kernel as one of the driver's internal launches. */
void double_launch_internal(uint64_t duration_ns);

/* A cudaMemcpyAsync to the device, on stream 7. A pageable one returns only when it is done. */
void double_upload(uint64_t bytes, uint64_t duration_ns, bool is_pageable);

/* cudaMalloc and cudaFree, which waits for the device. */
uint64_t double_allocate(uint32_t device, CUpti_ActivityMemoryKind kind, uint64_t bytes);
void double_free(uint64_t address);
void double_run_out_of_memory(void); /* a cudaMalloc that fails */

/* Spends this long on the driver's own work. Releases that lack the kind do not report it. */
void double_stall(uint32_t overhead_kind, uint64_t duration_ns);

/* cudaDeviceReset: CUPTI loses the records that it has not handed over. */
void double_reset_device(void);

/* Call this before cuInit. */
void double_name_device(const char *name);

/* In libnccl-double.so. */
int double_nccl_join(uint64_t communicator, int ranks, int rank);
void double_nccl_call(int schema, uint64_t communicator, uint64_t bytes, int peer,
                      uint64_t duration_ns);
bool double_has_nvtx_domain(const char *name);

/* In librival.so, which simulates another profiler that uses CUPTI. */
void rival_start(bool subscribes);
int rival_stop(void);
void rival_lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records);
void rival_count_kernels(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t used);

struct double_allocation {
    uint64_t address;
    uint64_t bytes;
    uint32_t device;
    CUpti_ActivityMemoryKind kind;
};

struct double_hooks {
    void (*on_driver_start)(void);
    void (*on_memory)(const struct double_allocation *allocation, bool is_release);
    void (*on_stall)(uint32_t overhead_kind, uint64_t start_ns, uint64_t end_ns);
    void (*on_reset)(void);
};

/* Used between the libcuda and libcupti doubles. */
extern void (*double_listener)(const struct double_call *call);
extern const struct double_hooks *double_hooks;
uint32_t double_graph_of(const struct double_call *call);
/* Makes no syscall, because the real libraries make none for a launch. */
uint32_t double_pid(void);
uint32_t double_tid(void);

long double_setting(const char *variable); /* 0 if it is not set */
__attribute__((format(printf, 1, 2))) void double_note(const char *format, ...); /* in the ledger */
extern const char *double_device_name;
uint64_t double_now_ns(void);
void double_sleep_until(uint64_t time_ns);

/* For jobs that check what the tracer left switched on. */
bool double_is_recording(void);
