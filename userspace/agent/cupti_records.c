// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti_records.h"

#include <string.h>

#include "agent/gpu_audience.h"
#include "formats/array_length.h"

#define CALLBACK_IDS 2048 /* CUDA 13.2 uses fewer than 900 */

struct call {
    const char *name; /* CUPTI's own; NULL for a call that we ignore */
    enum gpu_call_kind kind;
};

/* By name and not by id, so that new and per-thread-stream forms are kept. The first match wins. */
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
    {"WaitEvent", true, GPU_CALL_WAIT},
};

static struct call driver_calls[CALLBACK_IDS], runtime_calls[CALLBACK_IDS];

static struct call *calls_of(uint32_t kind)
{
    return kind == ACTIVITY_DRIVER_CALL ? driver_calls : runtime_calls;
}

void cupti_learn_calls(const struct cupti *cupti, enum activity_kind kind)
{
    int domain = kind == ACTIVITY_DRIVER_CALL ? DOMAIN_DRIVER : DOMAIN_RUNTIME;

    for (uint32_t id = 1; id < CALLBACK_IDS; id++) {
        const char *name = NULL;
        size_t rule = 0;

        if (cupti->get_callback_name(domain, id, &name) != RESULT_OK || !name)
            continue;
        while (rule < ARRAY_LENGTH(call_rules) && !strstr(name, call_rules[rule].fragment))
            rule++;
        if (rule < ARRAY_LENGTH(call_rules) && call_rules[rule].is_kept)
            calls_of(kind)[id] = (struct call){name + strspn(name, "_"), call_rules[rule].kind};
    }
}

void cupti_silence_other_calls(const struct cupti *cupti, enum activity_kind kind)
{
    int (*enable_call)(uint32_t, uint8_t) =
        kind == ACTIVITY_DRIVER_CALL ? cupti->enable_driver_call : cupti->enable_runtime_call;

    /* An id past the last is refused, harmlessly. Without the function, we filter the records. */
    for (uint32_t id = 1; enable_call && id < CALLBACK_IDS; id++)
        if (!calls_of(kind)[id].name)
            enable_call(id, 0);
}

/* A kernel that was still running at a forced flush has no end, and some records have no times. */
static bool convert_times(uint64_t *start, uint64_t *end, int64_t clock_ahead_ns)
{
    if (!*start || *end < *start) {
        audience_count(AGENT_GPU_UNTIMED, 1);
        return false;
    }
    *start -= (uint64_t)clock_ahead_ns;
    *end -= (uint64_t)clock_ahead_ns;
    return true;
}

static void forward_call(const struct activity_call *record, int64_t clock_ahead_ns)
{
    if (record->callback_id >= CALLBACK_IDS)
        return;
    const struct call *known = &calls_of(record->kind)[record->callback_id];
    struct agent_gpu_call call = {record->end, record->start, record->tid, record->correlation,
                                  known->kind};
    char name[96];

    if (!known->name || !convert_times(&call.start_ns, &call.time_ns, clock_ahead_ns))
        return;
    size_t length = strcspn(known->name, "_"); /* less _v7000, _ptsz and the like */
    length = length < sizeof(name) ? length : sizeof(name) - 1;
    *(char *)mempcpy(name, known->name, length) = '\0';
    audience_send(AGENT_GPU_CALL, call.start_ns, &call, sizeof(call), name);
}

static void forward_kernel(const struct activity_kernel *record, int64_t clock_ahead_ns)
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
        .kind = GPU_KERNEL,
    };

    memcpy(op.grid, record->grid, sizeof(op.grid));
    memcpy(op.block, record->block, sizeof(op.block));
    if (convert_times(&op.start_ns, &op.time_ns, clock_ahead_ns))
        audience_send(AGENT_GPU_OP, op.start_ns, &op, sizeof(op), record->name);
}

/* Indexed by CUPTI's values. Its "arrays" and static variables live on the device. */
static uint16_t memory_kind(uint8_t theirs)
{
    static const uint16_t kinds[] = {MEMORY_UNKNOWN, MEMORY_PAGEABLE, MEMORY_PINNED,
                                     MEMORY_DEVICE,  MEMORY_DEVICE,   MEMORY_MANAGED,
                                     MEMORY_DEVICE,  MEMORY_MANAGED};

    return theirs < ARRAY_LENGTH(kinds) ? kinds[theirs] : MEMORY_UNKNOWN;
}

static uint32_t copy_kind(uint8_t theirs)
{
    static const uint32_t kinds[] = {GPU_COPY_ON_DEVICE, GPU_COPY_TO_DEVICE, GPU_COPY_TO_HOST,
                                     GPU_COPY_TO_DEVICE, GPU_COPY_TO_HOST,   GPU_COPY_ON_DEVICE,
                                     GPU_COPY_ON_DEVICE, GPU_COPY_ON_DEVICE, GPU_COPY_ON_DEVICE,
                                     GPU_COPY_ON_HOST,   GPU_COPY_TO_PEER};

    return theirs < ARRAY_LENGTH(kinds) ? kinds[theirs] : GPU_COPY_ON_DEVICE;
}

static void forward_transfer(const struct activity_transfer *record, int64_t clock_ahead_ns)
{
    struct agent_gpu_op op = {
        .time_ns = record->end,
        .start_ns = record->start,
        .bytes = record->bytes,
        .correlation = record->kind == ACTIVITY_PEER_COPY ? record->peer_copy_correlation
                                                          : record->correlation,
        .device = record->device,
        .stream = record->stream,
        .kind = GPU_MEMSET,
    };

    if (record->kind != ACTIVITY_MEMSET) {
        op.kind = copy_kind(record->direction);
        op.from_memory = memory_kind(record->from_memory);
        op.to_memory = memory_kind(record->to_memory);
    }
    if (convert_times(&op.start_ns, &op.time_ns, clock_ahead_ns))
        audience_send(AGENT_GPU_OP, op.start_ns, &op, sizeof(op), NULL);
}

static void forward_device(const struct activity_device *record)
{
    struct agent_gpu_device device = {
        .time_ns = channel_now_ns(),
        .memory_bytes = record->memory_bytes,
        .bandwidth_bytes_per_s = record->bandwidth_kb_per_s * 1000,
        .device = record->id,
        .multiprocessors = record->multiprocessors,
        .clock_khz = record->clock_khz,
        .compute_major = (uint16_t)record->compute_major,
        .compute_minor = (uint16_t)record->compute_minor,
    };

    /* The name is ours to free in some releases and not in others, so it is left. */
    memcpy(device.uuid, record->uuid, sizeof(device.uuid));
    audience_send_device(&device, record->name);
}

void cupti_forward_record(const void *record, int64_t clock_ahead_ns)
{
    switch (*(const uint32_t *)record) {
    case ACTIVITY_KERNEL:
        forward_kernel(record, clock_ahead_ns);
        break;
    case ACTIVITY_COPY:
    case ACTIVITY_PEER_COPY:
    case ACTIVITY_MEMSET:
        forward_transfer(record, clock_ahead_ns);
        break;
    case ACTIVITY_DRIVER_CALL:
    case ACTIVITY_RUNTIME_CALL:
        forward_call(record, clock_ahead_ns);
        break;
    case ACTIVITY_DEVICE:
        forward_device(record);
        break;
    default:
        break;
    }
}
