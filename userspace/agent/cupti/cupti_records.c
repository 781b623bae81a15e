// SPDX-License-Identifier: BSD-2-Clause
/* Converts CUPTI's activity records to ring messages, and sends them to every recording. */
#include "agent/cupti/cupti_records.h"

#include <stdlib.h>
#include <string.h>

#include "agent/cupti/subscribers.h"
#include "base/clock.h"
#include "formats/array_length.h"

struct call {
    const char *name; /* owned by CUPTI; NULL for an ignored call */
    enum gpu_call_kind kind;
};

/*
 * Calls are matched by name, not by id, so that new and per-thread-stream variants are included.
 * The first match wins.
 */
static const struct {
    const char *fragment;
    bool is_kept;
    enum gpu_call_kind kind;
} call_rules[] = {
    {"Node", false, 0}, /* edits a graph */
    {"HostFunc", false, 0},
    {"Launch", true, GPU_CALL_LAUNCH},
    {"Memcpy", true, GPU_CALL_LAUNCH},
    {"Memset", true, GPU_CALL_LAUNCH},
    {"Synchronize", true, GPU_CALL_WAIT},
    /*
     * Calls that free memory synchronously, or destroy a context, also wait for the whole device.
     * cudaStreamWaitEvent is left out because it blocks only a stream, and not the caller.
     */
    {"FreeAsync", false, 0},
    {"cudaFree", true, GPU_CALL_WAIT},
    {"cuMemFree", true, GPU_CALL_WAIT},
    {"cudaDeviceReset", true, GPU_CALL_WAIT},
    {"cuCtxDestroy", true, GPU_CALL_WAIT},
    /*
     * A caching allocator makes the allocation calls below only when it grows, or has run out of
     * memory. Queries, and the asynchronous variants of those calls, are dropped.
     */
    {"Async", false, 0},
    {"Get", false, 0},
    {"cudaMalloc", true, GPU_CALL_ALLOCATE},
    {"cudaHostAlloc", true, GPU_CALL_ALLOCATE},
    {"HostRegister", true, GPU_CALL_ALLOCATE},
    {"cuMemAlloc", true, GPU_CALL_ALLOCATE},
    {"cuMemHostAlloc", true, GPU_CALL_ALLOCATE},
    {"cuMemCreate", true, GPU_CALL_ALLOCATE},
    {"cuMemMap", true, GPU_CALL_ALLOCATE},
    {"cuMemSetAccess", true, GPU_CALL_ALLOCATE},
    {"cuMemUnmap", true, GPU_CALL_ALLOCATE},
    {"cuMemRelease", true, GPU_CALL_ALLOCATE},
};

static struct call driver_calls[CALLBACK_IDS], runtime_calls[CALLBACK_IDS];

static struct call *calls_of(uint32_t kind)
{
    return kind == ACTIVITY_DRIVER_CALL ? driver_calls : runtime_calls;
}

static void classify_domain(const struct cupti *cupti, int domain, struct call *calls)
{
    for (uint32_t id = 1; id < CALLBACK_IDS; id++) {
        const char *name = NULL;
        size_t rule = 0;

        if (cupti->get_callback_name(domain, id, &name) != RESULT_OK || !name)
            continue;
        while (rule < ARRAY_LENGTH(call_rules) && !strstr(name, call_rules[rule].fragment))
            rule++;
        if (rule < ARRAY_LENGTH(call_rules) && call_rules[rule].is_kept)
            calls[id] =
                (struct call){.name = name + strspn(name, "_"), .kind = call_rules[rule].kind};
    }
}

void cupti_classify_calls(const struct cupti *cupti)
{
    classify_domain(cupti, DOMAIN_DRIVER, driver_calls);
    classify_domain(cupti, DOMAIN_RUNTIME, runtime_calls);
}

void cupti_disable_other_calls(const struct cupti *cupti, enum activity_kind kind)
{
    int (*enable_call)(uint32_t, uint8_t) = NULL;

    if (kind == ACTIVITY_DRIVER_CALL)
        enable_call = cupti->enable_driver_call;
    else if (kind == ACTIVITY_RUNTIME_CALL)
        enable_call = cupti->enable_runtime_call;
    /*
     * CUPTI harmlessly refuses ids that do not exist. If this CUPTI version cannot disable single
     * calls, forward_call filters the records instead.
     */
    for (uint32_t id = 1; enable_call && id < CALLBACK_IDS; id++)
        if (!calls_of(kind)[id].name)
            enable_call(id, 0);
}

static bool convert_times(uint64_t *start, uint64_t *end, const struct clock_map *clock)
{
    if (!*start || !*end) {
        subscribers_count(AGENT_GPU_UNTIMED, 1);
        return false;
    }
    if (clock_map_convert(clock, start) && clock_map_convert(clock, end) && *start <= *end)
        return true;
    subscribers_count(AGENT_GPU_MISTIMED, 1);
    return false;
}

static void warn_of_known_bugs(const struct agent_gpu_op *op, const struct cupti_run *run)
{
    if (!op->start_ns)
        subscribers_warn(TOPIC_NO_TIMESTAMPS,
                         "CUPTI gave some operations no times, so they are left out. It does that "
                         "when it runs out of device memory, as CUPTI 13.0 can with CUDA graphs "
                         "(leave more free, shorten the recording, or set " GRAPHS_VARIABLE
                         "=whole)");
    if (op->graph && run->is_late)
        subscribers_warn(
            TOPIC_LATE_GRAPHS,
            "tracing began after CUDA did, so kernels in a graph's WHILE loop may count "
            "once for each launch, and not for each round");
    if (op->graph && run->is_repeated && run->version < VERSION_13_1_UPDATE_1)
        subscribers_warn(TOPIC_REPEATED_GRAPHS,
                         "after a process's first recording, this CUPTI may join a graph's kernels "
                         "to the wrong launch, and so the wrong step (update to 13.1 Update 1)");
}

/*
 * A forced flush also returns running and queued work. Such work has no end time, and is sent as
 * pending.
 */
static void forward_op(struct agent_gpu_op op, const char *name, const struct cupti_run *run,
                       const struct clock_map *clock, bool is_forced)
{
    if (is_forced && !op.time_ns) {
        op.start_ns = op.time_ns = monotonic_ns();
        subscribers_send(AGENT_GPU_PENDING, op.time_ns, &op, sizeof(op), name);
        return;
    }
    warn_of_known_bugs(&op, run);
    if (convert_times(&op.start_ns, &op.time_ns, clock))
        subscribers_send(AGENT_GPU_OP, op.start_ns, &op, sizeof(op), name);
}

static void forward_call(const struct activity_call *record, const struct clock_map *clock)
{
    static const struct call internal = {.name = "internal launch", .kind = GPU_CALL_LAUNCH};
    const struct call *known = &internal;
    char name[96];

    if (record->kind != ACTIVITY_INTERNAL_LAUNCH) {
        if (record->callback_id >= CALLBACK_IDS)
            return;
        known = &calls_of(record->kind)[record->callback_id];
    }
    struct agent_gpu_call call = {
        .time_ns = record->end,
        .start_ns = record->start,
        .tid = record->tid,
        .correlation = record->correlation,
        .kind = known->kind,
        .result = record->result,
    };

    /* A call that has not returned has no end yet. */
    if (!known->name || !record->end || !convert_times(&call.start_ns, &call.time_ns, clock))
        return;
    size_t length = strcspn(known->name, "_"); /* drops suffixes such as _v7000 and _ptsz */
    length = length < sizeof(name) ? length : sizeof(name) - 1;
    *(char *)mempcpy(name, known->name, length) = '\0';
    subscribers_send(AGENT_GPU_CALL, call.start_ns, &call, sizeof(call), name);
}

static const char *overhead_name(uint32_t overhead)
{
    switch (overhead) {
    case OVERHEAD_COMPILER:
        return "JIT compilation";
    case OVERHEAD_MODULE_LOADING:
        return "lazy module loading";
    case OVERHEAD_FUNCTION_LOADING:
        return "lazy function loading";
    case OVERHEAD_COMMAND_BUFFER_FULL:
        return "command buffer full";
    case OVERHEAD_INSTRUMENTATION:
        return "CUPTI instrumenting kernels";
    case OVERHEAD_RESOURCE:
        return "CUPTI managing its resources";
    case OVERHEAD_BUFFER_REQUEST:
        return "CUPTI taking a buffer";
    default:
        return "other driver or CUPTI work";
    }
}

/*
 * Records of the time spent flushing are dropped: they occur on the agent's or CUPTI's thread, not
 * on the job's.
 */
static void forward_overhead(const struct activity_overhead *record, const struct cupti_run *run,
                             const struct clock_map *clock)
{
    struct agent_gpu_call call = {
        .time_ns = record->end,
        .start_ns = record->start,
        .tid = record->tid,
        .kind = GPU_CALL_OVERHEAD,
    };

    if (run->version >= VERSION_12_4) {
        call.correlation = record->correlation;
        free(record->data);
    }
    if (record->object == OBJECT_THREAD && record->overhead != OVERHEAD_FLUSH &&
        convert_times(&call.start_ns, &call.time_ns, clock))
        subscribers_send(AGENT_GPU_CALL, call.start_ns, &call, sizeof(call),
                         overhead_name(record->overhead));
}

static struct agent_gpu_op graph_op(const struct activity_graph *record)
{
    return (struct agent_gpu_op){
        .time_ns = record->end,
        .start_ns = record->start,
        .correlation = record->correlation,
        .device = record->device,
        .stream = record->stream,
        .graph = record->graph,
        .kind = GPU_KERNEL,
    };
}

static struct agent_gpu_op kernel_op(const struct activity_kernel *record)
{
    struct agent_gpu_op op = {
        .time_ns = record->end,
        .start_ns = record->start,
        .correlation = record->correlation,
        .device = record->device,
        .stream = record->stream,
        .static_shared_bytes = record->static_shared_bytes,
        .dynamic_shared_bytes = record->dynamic_shared_bytes,
        .registers = record->registers,
        .graph = record->graph,
        .kind = GPU_KERNEL,
    };

    memcpy(op.grid, record->grid, sizeof(op.grid));
    memcpy(op.block, record->block, sizeof(op.block));
    return op;
}

/*
 * The table is indexed by CUPTI's memory kind. CUDA arrays and static variables are device memory.
 */
static uint8_t memory_kind(uint32_t cupti_kind)
{
    static const uint8_t kinds[] = {MEMORY_UNKNOWN, MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE,
                                    MEMORY_DEVICE,  MEMORY_MANAGED,  MEMORY_DEVICE, MEMORY_MANAGED};

    return cupti_kind < ARRAY_LENGTH(kinds) ? kinds[cupti_kind] : MEMORY_UNKNOWN;
}

/* The table is indexed by CUpti_ActivityMemcpyKind. */
static uint16_t copy_kind(uint8_t cupti_kind)
{
    static const uint16_t kinds[] = {GPU_COPY_ON_DEVICE, GPU_COPY_TO_DEVICE, GPU_COPY_TO_HOST,
                                     GPU_COPY_TO_DEVICE, GPU_COPY_TO_HOST,   GPU_COPY_ON_DEVICE,
                                     GPU_COPY_ON_DEVICE, GPU_COPY_ON_DEVICE, GPU_COPY_ON_DEVICE,
                                     GPU_COPY_ON_HOST,   GPU_COPY_TO_PEER};

    return cupti_kind < ARRAY_LENGTH(kinds) ? kinds[cupti_kind] : GPU_COPY_ON_DEVICE;
}

static struct agent_gpu_op transfer_op(const struct activity_transfer *record)
{
    bool is_to_peer = record->kind == ACTIVITY_PEER_COPY;
    struct agent_gpu_op op = {
        .time_ns = record->end,
        .start_ns = record->start,
        .bytes = record->bytes,
        .correlation = is_to_peer ? record->peer_copy_correlation : record->correlation,
        .graph = is_to_peer ? record->peer_copy_graph : record->graph,
        .device = record->device,
        .stream = record->stream,
        .kind = GPU_MEMSET,
    };

    if (record->kind != ACTIVITY_MEMSET) {
        op.kind = copy_kind(record->direction);
        op.from_memory = memory_kind(record->from_memory);
        op.to_memory = memory_kind(record->to_memory);
    }
    return op;
}

/* Forwards only device memory. Managed memory need not be on the device. */
static void forward_allocation(const struct activity_memory *record, const struct clock_map *clock)
{
    struct agent_gpu_allocation allocation = {
        .time_ns = record->time,
        .address = record->address,
        .bytes = record->bytes,
        .device = record->device,
        .is_release = record->operation == MEMORY_RELEASED,
    };
    uint64_t start_ns = record->time;

    if (memory_kind(record->memory) == MEMORY_DEVICE &&
        (record->operation == MEMORY_ALLOCATED || allocation.is_release) &&
        convert_times(&start_ns, &allocation.time_ns, clock))
        subscribers_send(AGENT_GPU_ALLOCATION, start_ns, &allocation, sizeof(allocation), NULL);
}

static void forward_device(const struct activity_device *record)
{
    struct agent_gpu_device device = {
        .time_ns = monotonic_ns(),
        .memory_bytes = record->memory_bytes,
        .bandwidth_bytes_per_s = record->bandwidth_kb_per_s * 1000,
        .device = record->id,
        .multiprocessors = record->multiprocessors,
        .clock_khz = record->clock_khz,
        .compute_major = (uint16_t)record->compute_major,
        .compute_minor = (uint16_t)record->compute_minor,
    };

    /* The MIG slices of one GPU share its UUID, so use the slice's own UUID. */
    memcpy(device.uuid, record->is_mig ? record->mig_uuid : record->uuid, sizeof(device.uuid));
    /* The name is never freed, because the client owns it only in some CUPTI versions. */
    if (record->is_visible)
        subscribers_send_device(record->is_mig ? AGENT_MIG_DEVICE : AGENT_GPU_DEVICE, &device,
                                record->name);
}

void cupti_forward_record(const void *record, const struct cupti_run *run,
                          const struct clock_map *clock, bool is_forced)
{
    switch (*(const uint32_t *)record) {
    case ACTIVITY_KERNEL:
        forward_op(kernel_op(record), ((const struct activity_kernel *)record)->name, run, clock,
                   is_forced);
        break;
    case ACTIVITY_GRAPH:
        forward_op(graph_op(record), "CUDA graph", run, clock, is_forced);
        break;
    case ACTIVITY_COPY:
    case ACTIVITY_PEER_COPY:
    case ACTIVITY_MEMSET:
        forward_op(transfer_op(record), NULL, run, clock, is_forced);
        break;
    case ACTIVITY_DRIVER_CALL:
    case ACTIVITY_RUNTIME_CALL:
    case ACTIVITY_INTERNAL_LAUNCH:
        forward_call(record, clock);
        break;
    case ACTIVITY_OVERHEAD:
        forward_overhead(record, run, clock);
        break;
    case ACTIVITY_MEMORY:
        forward_allocation(record, clock);
        break;
    case ACTIVITY_DEVICE:
        forward_device(record);
        break;
    default:
        break;
    }
}
