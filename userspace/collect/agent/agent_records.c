// SPDX-License-Identifier: BSD-2-Clause
/* One parser for each kind of agent message. The messages are untrusted. */
#include "collect/agent/agent_records.h"

#include <stdio.h>

#include "base/hash.h"
#include "collect/proc/procfs.h"

#define MAX_KNOWN_TIDS 4096

struct tid_pair {
    uint32_t key; /* the thread id in the agent's PID namespace */
    uint32_t collector_tid;
    UT_hash_handle hh;
};

void agent_identity_deinit(struct agent_identity *identity)
{
    hash_destroy(identity->tids, free);
}

/*
 * Translates an agent's thread id into the collector's PID namespace. Returns 0 if it is unknown.
 */
static uint32_t translate_tid(struct agent_identity *identity, uint32_t agent_tid)
{
    if (!identity->is_in_namespace && !identity->has_many_jobs)
        return agent_tid;
    struct tid_pair *pair = hash_find(identity->tids, agent_tid);

    if (!pair && HASH_COUNT(identity->tids) < MAX_KNOWN_TIDS) {
        pair = hash_ensure(identity->tids, agent_tid);
        /* This stores 0 if the thread has ended. */
        pair->collector_tid = thread_with_inner_id(identity->pid, agent_tid);
    }
    return pair ? pair->collector_tid : 0;
}

static const char *read_optional_text(struct cursor *body)
{
    const char *text = cursor_string(body);

    return *text ? text : NULL;
}

static bool read_any_mark(struct agent_identity *identity, struct cursor *body,
                          struct record *record)
{
    struct agent_mark mark;

    cursor_copy(body, sizeof(mark), &mark);
    *record = (struct record){.kind = RECORD_MARK,
                              .time_ns = mark.time_ns,
                              .mark = {
                                  .tid = translate_tid(identity, mark.tid),
                                  .pid = identity->pid,
                                  .source = mark.source,
                                  .kind = mark.kind,
                                  .key = mark.key,
                                  .value = mark.value,
                                  .name = read_optional_text(body),
                              }};
    return record->mark.tid != 0;
}

static bool read_mark(struct agent_identity *identity, struct cursor *body, struct record *record)
{
    return read_any_mark(identity, body, record) && record->mark.source <= SOURCE_NVTX &&
           record->mark.kind <= MARK_INPUT_END;
}

static bool read_hook_mark(struct agent_identity *identity, struct cursor *body,
                           struct record *record)
{
    if (!read_any_mark(identity, body, record))
        return false;
    uint32_t kind = record->mark.kind;

    if (record->mark.source == SOURCE_PYTORCH)
        return kind <= MARK_POP || kind == MARK_BACKWARD || kind == MARK_NEW_ITERATOR;
    return record->mark.source == SOURCE_TENSORFLOW && kind >= MARK_NEW_ITERATOR &&
           kind <= MARK_FETCH_END;
}

static bool read_hook_stack(struct agent_identity *identity, struct cursor *body,
                            struct record *record)
{
    struct agent_stack stack;

    cursor_copy(body, sizeof(stack), &stack);
    *record = (struct record){.kind = RECORD_STACK,
                              .time_ns = stack.time_ns,
                              .stack = {
                                  .tid = translate_tid(identity, stack.tid),
                                  .trigger = stack.trigger,
                                  .python = read_optional_text(body),
                              }};
    return record->stack.tid &&
           (stack.trigger == TRIGGER_BACKWARD || stack.trigger == TRIGGER_ITERATOR);
}

static bool read_status(struct agent_identity *identity, struct cursor *body, struct record *record)
{
    struct agent_gpu_status status;

    cursor_copy(body, sizeof(status), &status);
    identity->is_gpu_trace_late = status.is_late;
    *record = (struct record){
        .kind = RECORD_GPU_STATUS,
        .time_ns = status.time_ns,
        .gpu_status = {.pid = identity->pid,
                       .state = status.state,
                       .detail = read_optional_text(body)},
    };
    return status.state <= GPU_CUT_SHORT;
}

static bool read_warning(struct agent_identity *identity, struct cursor *body,
                         struct record *record)
{
    *record = (struct record){.kind = RECORD_NOTICE};
    cursor_copy(body, sizeof(record->time_ns), &record->time_ns);
    record->notice.text = read_optional_text(body);
    return record->notice.text != NULL;
}

static bool read_device(struct agent_identity *identity, struct cursor *body, struct record *record)
{
    struct agent_gpu_device device;
    char *out = stpcpy(identity->uuid, "GPU");

    cursor_copy(body, sizeof(device), &device);
    for (size_t i = 0; i < sizeof(device.uuid); i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);

        out += snprintf(out, 4, starts_group ? "-%02x" : "%02x", device.uuid[i]);
    }
    *record = (struct record){.kind = RECORD_GPU_DEVICE,
                              .time_ns = device.time_ns,
                              .gpu_device = {
                                  .pid = identity->pid,
                                  .device = device.device,
                                  .name = read_optional_text(body),
                                  .uuid = identity->uuid,
                                  .compute_major = device.compute_major,
                                  .compute_minor = device.compute_minor,
                                  .multiprocessors = device.multiprocessors,
                                  .clock_khz = device.clock_khz,
                                  .memory_bytes = device.memory_bytes,
                                  .bandwidth_bytes_per_s = device.bandwidth_bytes_per_s,
                              }};
    return true;
}

static bool read_mig_device(struct agent_identity *identity, struct cursor *body,
                            struct record *record)
{
    bool is_valid = read_device(identity, body, record);

    memcpy(identity->uuid, "MIG", sizeof("MIG") - 1);
    return is_valid;
}

static bool read_call(struct agent_identity *identity, struct cursor *body, struct record *record)
{
    struct agent_gpu_call call;

    cursor_copy(body, sizeof(call), &call);
    *record = (struct record){.kind = RECORD_GPU_CALL,
                              .time_ns = call.time_ns,
                              .gpu_call = {
                                  .tid = translate_tid(identity, call.tid),
                                  .pid = identity->pid,
                                  .correlation = call.correlation,
                                  .kind = call.kind,
                                  .result = call.result,
                                  .duration_ns = call.time_ns - call.start_ns,
                                  .name = read_optional_text(body),
                              }};
    return call.kind <= GPU_CALL_ALLOCATE;
}

static bool read_op(struct agent_identity *identity, struct cursor *body, struct record *record)
{
    struct agent_gpu_op op;

    cursor_copy(body, sizeof(op), &op);
    *record = (struct record){.kind = RECORD_GPU_OP,
                              .time_ns = op.time_ns,
                              .gpu_op = {
                                  .pid = identity->pid,
                                  .correlation = op.correlation,
                                  .kind = op.kind,
                                  .device = op.device,
                                  .stream = op.stream,
                                  .duration_ns = op.time_ns - op.start_ns,
                                  .name = read_optional_text(body),
                                  .grid_x = op.grid[0],
                                  .grid_y = op.grid[1],
                                  .grid_z = op.grid[2],
                                  .block_x = op.block[0],
                                  .block_y = op.block[1],
                                  .block_z = op.block[2],
                                  .registers = op.registers,
                                  .static_shared_bytes = op.static_shared_bytes,
                                  .dynamic_shared_bytes = op.dynamic_shared_bytes,
                                  .bytes = op.bytes,
                                  .from_memory = op.from_memory,
                                  .to_memory = op.to_memory,
                                  .graph = op.graph,
                              }};
    return op.kind <= GPU_COPY_ON_HOST;
}

static bool read_pending(struct agent_identity *identity, struct cursor *body,
                         struct record *record)
{
    struct agent_gpu_op op;

    cursor_copy(body, sizeof(op), &op);
    *record = (struct record){.kind = RECORD_GPU_PENDING,
                              .time_ns = op.time_ns,
                              .gpu_pending = {
                                  .pid = identity->pid,
                                  .correlation = op.correlation,
                                  .kind = op.kind,
                                  .device = op.device,
                                  .stream = op.stream,
                                  .name = read_optional_text(body),
                              }};
    return op.kind <= GPU_COPY_ON_HOST;
}

static bool read_collective(struct agent_identity *identity, struct cursor *body,
                            struct record *record)
{
    struct agent_collective call;

    cursor_copy(body, sizeof(call), &call);
    *record = (struct record){.kind = RECORD_COLLECTIVE,
                              .time_ns = call.time_ns,
                              .collective = {
                                  .tid = translate_tid(identity, call.tid),
                                  .pid = identity->pid,
                                  .kind = call.kind,
                                  .bytes = call.bytes,
                                  .communicator = call.communicator,
                                  .sequence = call.sequence,
                                  .ranks = call.ranks,
                                  .rank = call.rank,
                                  .peer = call.peer,
                              }};
    return call.kind < COLLECTIVE_KINDS;
}

bool agent_parse_record(struct agent_identity *identity, uint32_t kind, struct cursor body,
                        struct period plausible, struct record *record)
{
    static bool (*const readers[AGENT_MESSAGE_KINDS])(struct agent_identity *, struct cursor *,
                                                      struct record *) = {
        [AGENT_MARK] = read_mark,
        [AGENT_GPU_STATUS] = read_status,
        [AGENT_GPU_DEVICE] = read_device,
        [AGENT_GPU_CALL] = read_call,
        [AGENT_GPU_OP] = read_op,
        [AGENT_GPU_WARNING] = read_warning,
        [AGENT_GPU_PENDING] = read_pending,
        [AGENT_MIG_DEVICE] = read_mig_device,
        [AGENT_COLLECTIVE] = read_collective,
        [AGENT_HOOK_MARK] = read_hook_mark,
        [AGENT_HOOK_STACK] = read_hook_stack,
        [AGENT_HOOK_NOTICE] = read_warning,
    };

    if (kind >= AGENT_MESSAGE_KINDS || !readers[kind] || !readers[kind](identity, &body, record) ||
        body.failed)
        return false;
    uint64_t duration_ns = 0;

    if (kind == AGENT_GPU_CALL)
        duration_ns = record->gpu_call.duration_ns;
    else if (kind == AGENT_GPU_OP)
        duration_ns = record->gpu_op.duration_ns;
    record->time_ns -= (uint64_t)identity->clock_offset_ns;
    return record->time_ns >= plausible.start_ns && record->time_ns < plausible.end_ns &&
           duration_ns <= record->time_ns - plausible.start_ns;
}

bool agent_parse_allocation(const struct agent_identity *identity, struct cursor body,
                            struct period plausible, struct agent_gpu_allocation *allocation)
{
    cursor_copy(&body, sizeof(*allocation), allocation);
    allocation->time_ns -= (uint64_t)identity->clock_offset_ns;
    return !body.failed && allocation->time_ns >= plausible.start_ns &&
           allocation->time_ns < plausible.end_ns;
}
