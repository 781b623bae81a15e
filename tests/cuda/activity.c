// SPDX-License-Identifier: BSD-2-Clause
#include "activity.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "buffers.h"

#define DEVICES 2
#define WRONG_CLOCK_NS UINT64_C(100000000000000)
#define EARLY_NS 50000

struct activity activity;

static CUpti_TimestampCallbackFunc client_clock;
static uint64_t ahead_ns; /* how far the clock in use is ahead of CLOCK_MONOTONIC */
static long registrations, kernels_to_mistime, kernels;
static uint64_t busy_until_ns;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The result is exact, because the two coarse clocks tick together. */
static uint64_t wall_clocks_lead_ns(void)
{
    for (;;) {
        uint64_t tick_ns = read_clock(CLOCK_MONOTONIC_COARSE);
        uint64_t wall_ns = read_clock(CLOCK_REALTIME_COARSE);

        if (tick_ns == read_clock(CLOCK_MONOTONIC_COARSE))
            return wall_ns - tick_ns;
    }
}

void activity_set_clock(CUpti_TimestampCallbackFunc clock)
{
    client_clock = clock;
    ahead_ns = clock ? clock() - double_now_ns() : wall_clocks_lead_ns();
    kernels_to_mistime = clock ? registrations++ : 0;
}

uint64_t activity_timestamp(void)
{
    return client_clock ? client_clock() : double_now_ns() + ahead_ns;
}

bool activity_device_is_idle(void)
{
    return double_now_ns() >= __atomic_load_n(&busy_until_ns, __ATOMIC_RELAXED);
}

static uint32_t thread_id(void)
{
    return activity.has_system_ids ? double_tid() : (uint32_t)pthread_self();
}

static bool is_every(const char *variable, long count)
{
    long period = double_setting(variable);

    return period && count % period == 0;
}

static long how_far_past(const char *variable, long count)
{
    return getenv(variable) ? count - double_setting(variable) : 0;
}

static uint64_t end_of(const struct double_op *op)
{
    return op->start_ns + op->duration_ns;
}

#define OP_FIELDS(op, call)                                                                        \
    .kind = (op)->kind, .start = (op)->start_ns + ahead_ns, .end = end_of(op) + ahead_ns,          \
    .deviceId = (op)->device, .contextId = 1, .streamId = (op)->stream,                            \
    .correlationId = (call)->correlation, .graphId = double_graph_of(call),                        \
    .graphNodeId = double_graph_of(call) ? (uint64_t)((op) - (call)->ops) + 1 : 0

#define COPY_FIELDS(op)                                                                            \
    .bytes = (op)->bytes, .copyKind = (uint8_t)(op)->direction, .srcKind = (uint8_t)(op)->from,    \
    .dstKind = (uint8_t)(op)->to

static void spoil_times(kernel_record *kernel, long count, uint64_t launch_ns)
{
    uint64_t shift_ns = 0;

    if (is_every("DOUBLE_MISTIMED_EVERY", count) ||
        __atomic_fetch_sub(&kernels_to_mistime, 1, __ATOMIC_RELAXED) > 0)
        shift_ns = WRONG_CLOCK_NS;
    else if (is_every("DOUBLE_EARLY_EVERY", count))
        shift_ns = launch_ns + ahead_ns - EARLY_NS - kernel->start;
    kernel->start += shift_ns;
    kernel->end += shift_ns;
    if (is_every("DOUBLE_BACKWARD_EVERY", count))
        kernel->end = kernel->start - 1;
    if (is_every("DOUBLE_UNTIMED_EVERY", count) || how_far_past("DOUBLE_UNTIMED_AFTER", count) > 0)
        kernel->start = kernel->end = 0;
}

static void record_kernel(const struct double_call *call, const struct double_op *op)
{
    long count = __atomic_add_fetch(&kernels, 1, __ATOMIC_RELAXED);

    if (how_far_past("DOUBLE_FATAL_AFTER", count) == 1) {
        activity.on_fatal_error();
        return;
    }
    if (how_far_past("DOUBLE_STEP_AFTER", count) == 1 && !client_clock)
        ahead_ns += (uint64_t)(double_setting("DOUBLE_STEP_MS") * 1000000);
    kernel_record kernel = {
        OP_FIELDS(op, call),
        .name = op->name,
        .registersPerThread = op->registers,
        .staticSharedMemory = op->shared_bytes,
        .gridX = op->grid[0],
        .gridY = op->grid[1],
        .gridZ = op->grid[2],
        .blockX = op->block[0],
        .blockY = op->block[1],
        .blockZ = op->block[2],
    };

    spoil_times(&kernel, count, call->start_ns);
    if (is_every("DOUBLE_DROP_EVERY", count))
        buffers_drop();
    else
        buffers_add(&kernel, end_of(op));
}

/* NOLINTBEGIN(bugprone-branch-clone): the branches fill different structures */
static void record_op(const struct double_call *call, const struct double_op *op)
{
    if (op->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        record_kernel(call, op);
    else if (op->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        buffers_add(&(copy_record){OP_FIELDS(op, call), COPY_FIELDS(op)}, end_of(op));
    else if (op->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        buffers_add(&(peer_copy_record){OP_FIELDS(op, call), COPY_FIELDS(op)}, end_of(op));
    else
        buffers_add(&(memset_record){OP_FIELDS(op, call), .bytes = op->bytes, .value = ~0U},
                    end_of(op));
}
/* NOLINTEND(bugprone-branch-clone) */

static void record_graph(const struct double_call *call)
{
    uint64_t start_ns = UINT64_MAX, end_ns = 0;

    for (const struct double_op *op = call->ops; op < call->ops + call->op_count; op++) {
        start_ns = op->start_ns < start_ns ? op->start_ns : start_ns;
        end_ns = end_of(op) > end_ns ? end_of(op) : end_ns;
    }
    buffers_add(&(graph_record){.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
                                .correlationId = call->correlation,
                                .start = start_ns + ahead_ns,
                                .end = end_ns + ahead_ns,
                                .deviceId = call->ops[0].device,
                                .graphId = double_graph_of(call),
                                .streamId = call->ops[0].stream},
                end_ns);
}

static void record_api(const struct double_call *call, CUpti_ActivityKind kind, uint32_t id,
                       uint64_t inset_ns)
{
    const bool *is_off =
        kind == CUPTI_ACTIVITY_KIND_DRIVER ? activity.driver_is_off : activity.runtime_is_off;
    CUpti_ActivityAPI record = {
        .kind = kind,
        .cbid = id,
        .start = call->start_ns + inset_ns + ahead_ns,
        .end = call->end_ns - inset_ns + ahead_ns,
        .processId = double_pid(),
        .threadId = thread_id(),
        .correlationId = call->correlation,
        .returnValue = call->result,
    };

    if (id && activity.is_enabled[kind] && (call->is_internal || !is_off[id]))
        buffers_add(&record, 0);
}

/* The records of GPU work go into the buffer before the record of the call that launched it. */
void activity_record_call(const struct double_call *call)
{
    bool is_whole_graph = call->op_count && double_graph_of(call) &&
                          activity.is_enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE];

    if (is_whole_graph)
        record_graph(call);
    for (const struct double_op *op = call->ops; op < call->ops + call->op_count; op++) {
        if (end_of(op) > __atomic_load_n(&busy_until_ns, __ATOMIC_RELAXED))
            __atomic_store_n(&busy_until_ns, end_of(op), __ATOMIC_RELAXED);
        if (!is_whole_graph && activity.is_enabled[op->kind])
            record_op(call, op);
    }
    record_api(call, CUPTI_ACTIVITY_KIND_DRIVER, call->driver_id,
               call->runtime_id ? (call->end_ns - call->start_ns) / 4 : 0);
    record_api(call, CUPTI_ACTIVITY_KIND_RUNTIME, call->runtime_id, 0);
    record_api(call, CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API, call->is_internal, 0);
}

void activity_record_devices(void)
{
    bool is_mig = double_setting("DOUBLE_MIG");

    if (!activity.is_enabled[CUPTI_ACTIVITY_KIND_DEVICE])
        return;
    for (uint32_t id = 0; id < DEVICES; id++)
        buffers_add(
            &(device_record){.kind = CUPTI_ACTIVITY_KIND_DEVICE,
                             .id = id,
                             .uuid = {{'d', 'o', 'u', 'b', 'l', 'e', (char)(is_mig ? 0 : id)}},
                             .isMigEnabled = is_mig,
                             .migUuid = {{'m', 'i', 'g', (char)id}},
                             .name = double_device_name,
                             .isCudaVisible = 1,
                             .computeCapabilityMajor = 7,
                             .numMultiprocessors = 80,
                             .coreClockRate = 1530000,
                             .globalMemorySize = UINT64_C(32) << 30,
                             .globalMemoryBandwidth = 898048000},
            0);
    /* A kind of record that the client did not enable. */
    buffers_add(&(CUpti_ActivityName){.kind = CUPTI_ACTIVITY_KIND_NAME}, 0);
}

void activity_record_memory(const struct double_allocation *allocation, bool is_release)
{
    memory_record record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
        .memoryOperationType = is_release ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                                          : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
        .memoryKind = allocation->kind,
        .address = allocation->address,
        .bytes = allocation->bytes,
        .timestamp = double_now_ns() + ahead_ns,
        .processId = double_pid(),
        .deviceId = allocation->device,
    };

    if (activity.is_enabled[record.kind])
        buffers_add(&record, 0);
}

void activity_record_stall(uint32_t overhead_kind, uint64_t start_ns, uint64_t end_ns)
{
    overhead_record record = {
        .kind = CUPTI_ACTIVITY_KIND_OVERHEAD,
        .overheadKind = overhead_kind,
        .objectKind = CUPTI_ACTIVITY_OBJECT_THREAD,
        .objectId.pt = {double_pid(), thread_id()},
        .start = start_ns + ahead_ns,
        .end = end_ns + ahead_ns,
    };

    if (!activity.is_enabled[record.kind])
        return;
#if SINCE(12_4)
    if (overhead_kind == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL)
        record.overheadData = calloc(1, sizeof(CUpti_ActivityOverheadCommandBufferFullData));
#else
    if (overhead_kind > CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE)
        return;
#endif
    buffers_add(&record, 0); /* NOLINT(clang-analyzer-unix.Malloc): the client frees it */
}
