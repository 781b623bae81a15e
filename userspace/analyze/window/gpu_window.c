// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/gpu_window.h"

#define MAX_ITEMS (1 << 20) /* of each kind */
#define CUDA_OUT_OF_MEMORY 2

#define PACK_FROM_OPS (1 << 16)
#define PACKED_SPAN_NS (2 * MILLISECOND)
/* Packed gaps must stay too short to pass for a stall of the queue, or of the host. */
#define PACKED_QUEUE_GAP_NS (50 * MICROSECOND)
#define PACKED_IDLE_GAP_NS (500 * MICROSECOND)

static size_t first_op_ending_from(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->ops, op, op->period.end_ns < time_ns);
}

static size_t first_hold_ending_from(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->holds, hold, hold->call.period.end_ns < time_ns);
}

static size_t memory_changes_by(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->memory, use, use->time_ns <= time_ns);
}

static void note_lag(struct gpu_history *history, const struct past_op *op)
{
    uint64_t start_ns = op->launch.thread ? op->launch.period.start_ns : op->period.start_ns;

    history->longest_lag_ns = max_u64(history->longest_lag_ns, op->period.end_ns - start_ns);
}

void gpu_history_forget_before(struct gpu_history *history, uint64_t time_ns)
{
    size_t old = first_op_ending_from(history, time_ns);

    vector_remove(&history->ops, 0, old);
    /* Or one slow start would widen every later search. */
    if (old) {
        history->longest_lag_ns = 0;
        vector_for_each (op, &history->ops)
            note_lag(history, op);
    }
    vector_remove(&history->holds, 0, first_hold_ending_from(history, time_ns));
    vector_remove(&history->memory, 0, sub_sat(memory_changes_by(history, time_ns), 1));
    period_set_forget_before(&history->busy, time_ns);
    vector_for_each (device, &history->devices)
        period_set_forget_before(&device->busy, time_ns);
}

/* Drops the oldest quarter of a list that is full, and all else that is as old. */
#define make_room(history, list, time_member)                                                      \
    do {                                                                                           \
        if ((list)->count < MAX_ITEMS)                                                             \
            break;                                                                                 \
        (history)->whole_since_ns =                                                                \
            max_u64((history)->whole_since_ns, (list)->items[MAX_ITEMS / 4].time_member + 1);      \
        (history)->dropped += MAX_ITEMS / 4;                                                       \
        vector_remove(list, 0, MAX_ITEMS / 4);                                                     \
        gpu_history_forget_before(history, (history)->whole_since_ns);                             \
    } while (0)

static bool crosses_to_host(const struct gpu_op *op)
{
    return op->record->kind == GPU_COPY_TO_DEVICE || op->record->kind == GPU_COPY_TO_HOST;
}

static bool is_blocking_copy(const struct gpu_op *op)
{
    const char *call = op->launch.name ?: "";

    return crosses_to_host(op) && strstr(call, "Memcpy") && !strstr(call, "Async");
}

/* The same kernel serves an all-to-all, which only NCCL's payloads tell apart. */
static bool is_message(const struct gpu_op *op)
{
    if (op->collectives)
        return is_point_to_point(op->collectives->calls[0].kind);
    return op->work == WORK_COLLECTIVE && strstr(op->record->name, "SendRecv");
}

/* A framework's blocking upload is an asynchronous copy, and at once a wait for its stream. */
static void note_upload(struct gpu_history *history, const struct gpu_call *launch)
{
    size_t next = first_hold_ending_from(history, launch->period.end_ns + 1);
    struct past_hold *hold = next < history->holds.count ? &history->holds.items[next] : NULL;

    if (hold && hold->reason == HOLD_SYNC && hold->call.thread == launch->thread &&
        hold->call.period.start_ns >= launch->period.end_ns &&
        hold->call.period.start_ns <= launch->period.end_ns + LAUNCH_LATENCY_NS)
        hold->reason = HOLD_UPLOAD;
}

static struct device_history *ensure_device(struct gpu_history *history, uint32_t id)
{
    size_t place = vector_partition(&history->devices, device, device->device < id);

    if (place == history->devices.count || history->devices.items[place].device != id) {
        vector_push(&history->devices, (struct device_history){0});
        memmove(history->devices.items + place + 1, history->devices.items + place,
                (history->devices.count - 1 - place) * sizeof(*history->devices.items));
        history->devices.items[place] = (struct device_history){.device = id};
    }
    return &history->devices.items[place];
}

void gpu_history_add(struct gpu_history *history, const struct gpu_op *op)
{
    bool is_pageable = is_pageable_copy(op->record);
    struct past_op past = {
        .period = op->period,
        .launch = op->launch,
        .host_bytes = crosses_to_host(op) ? op->record->bytes : 0,
        .device = (uint8_t)op->record->device,
        .kind = (uint8_t)min_u64(op->record->kind, UINT8_MAX),
        .work = op->work,
        .is_pageable = is_pageable,
        .holds_host = is_pageable || is_blocking_copy(op),
        .is_message = is_message(op),
        .is_named = op->collectives != NULL,
        .is_in_graph = op->record->graph != 0,
    };

    if (op->record->kind == GPU_COPY_TO_DEVICE)
        note_upload(history, &op->launch);
    make_room(history, &history->ops, period.end_ns);
    /* They come in order, but for those that were moved to their launch. */
    size_t place = history->ops.count;

    if (place && vector_last(&history->ops)->period.end_ns > past.period.end_ns)
        place = first_op_ending_from(history, past.period.end_ns + 1);

    vector_push(&history->ops, past);
    memmove(history->ops.items + place + 1, history->ops.items + place,
            (history->ops.count - 1 - place) * sizeof(past));
    history->ops.items[place] = past;
    period_set_add(&history->busy, op->period);
    period_set_add(&ensure_device(history, op->record->device)->busy, op->period);
    note_lag(history, &past);
    if (past.holds_host)
        history->longest_copy_call_ns =
            max_u64(history->longest_copy_call_ns, period_length(op->launch.period));
}

static bool is_plain_kernel(const struct past_op *op, struct period launched)
{
    return op->kind == GPU_KERNEL && op->work == WORK_COMPUTE && was_launched_in(op, launched);
}

/* `end_ns` is where the run's last kernel really ended. */
static bool try_to_pack(struct past_op *run, uint64_t end_ns, const struct past_op *op)
{
    bool was_queued = op->period.start_ns > op->launch.period.end_ns + LAUNCH_LATENCY_NS;
    uint64_t gaps_ns = max_u64(op->period.start_ns, end_ns) - run->period.end_ns;
    uint64_t added_ns = op->period.end_ns - max_u64(op->period.start_ns, end_ns);

    if (op->launch.thread != run->launch.thread || op->device != run->device ||
        op->is_in_graph != run->is_in_graph || op->period.start_ns < run->period.start_ns ||
        op->period.end_ns - run->period.start_ns > PACKED_SPAN_NS ||
        gaps_ns > (was_queued ? PACKED_QUEUE_GAP_NS : PACKED_IDLE_GAP_NS) ||
        run->overlap_ns > UINT32_MAX / 2)
        return false;
    run->period.end_ns += added_ns;
    run->overlap_ns += (uint32_t)(period_length(op->period) - added_ns);
    run->more_kernels++;
    return true;
}

void gpu_history_pack(struct gpu_history *history, struct period launched)
{
    struct period range = {max_u64(launched.start_ns, history->packed_until_ns), launched.end_ns};

    if (history->ops.count < PACK_FROM_OPS || !period_length(range))
        return;
    struct past_op *ops = history->ops.items;
    size_t first = first_op_ending_from(history, range.start_ns), kept = first;
    size_t end = first_op_ending_from(history, range.end_ns);
    uint64_t end_ns = 0;

    for (size_t i = first; i < end; i++) {
        struct past_op op = ops[i];

        if (kept == first || !is_plain_kernel(&op, launched) ||
            !is_plain_kernel(&ops[kept - 1], launched) || !try_to_pack(&ops[kept - 1], end_ns, &op))
            ops[kept++] = op;
        end_ns = op.period.end_ns;
    }
    vector_remove(&history->ops, kept, end - kept);
    period_set_coarsen(&history->busy, range, PACKED_SPAN_NS);
    vector_for_each (device, &history->devices)
        period_set_coarsen(&device->busy, range, PACKED_SPAN_NS);
    history->packed_until_ns = range.end_ns;
}

/* HOLD_REASONS if it is none. A full command buffer is no hold: the host is far ahead already. */
static enum hold_reason reason_of(const struct gpu_call_record *record)
{
    const char *name = record->name ?: "";

    if (record->kind == GPU_CALL_OVERHEAD)
        return strcasestr(name, "compil") || strcasestr(name, "loading") ? HOLD_LOADING
                                                                         : HOLD_REASONS;
    if (record->kind == GPU_CALL_WAIT)
        return strstr(name, "Free") ? HOLD_ALLOCATION : HOLD_SYNC;
    return record->kind == GPU_CALL_ALLOCATE ? HOLD_ALLOCATION : HOLD_REASONS;
}

void gpu_history_add_call(struct gpu_history *history, const struct gpu_call *call,
                          const struct gpu_call_record *record)
{
    enum hold_reason reason = reason_of(record);

    if (reason == HOLD_REASONS)
        return;
    make_room(history, &history->holds, call.period.end_ns);
    const struct past_hold *last = history->holds.count ? vector_last(&history->holds) : NULL;

    /* The runtime's call takes the place of the driver's inside it. */
    if (last && last->reason == reason && last->call.thread == call->thread &&
        last->call.period.start_ns >= call->period.start_ns)
        history->holds.count--;
    vector_push(&history->holds, (struct past_hold){
                                     .call = *call,
                                     .reason = reason,
                                     .has_failed = record->result == CUDA_OUT_OF_MEMORY,
                                 });
    history->longest_hold_ns = max_u64(history->longest_hold_ns, period_length(call->period));
}

void gpu_history_add_memory(struct gpu_history *history, const struct gpu_memory_use *use)
{
    make_room(history, &history->memory, time_ns);
    vector_push(&history->memory, *use);
}

void gpu_history_deinit(struct gpu_history *history)
{
    vector_deinit(&history->ops);
    vector_deinit(&history->holds);
    vector_for_each (device, &history->devices)
        period_set_deinit(&device->busy);
    vector_deinit(&history->devices);
    vector_deinit(&history->memory);
    period_set_deinit(&history->busy);
}

struct past_ops gpu_history_ops_around(const struct gpu_history *history, struct period period)
{
    /* The call of a copy may outlast it. */
    size_t first =
        first_op_ending_from(history, sub_sat(period.start_ns, history->longest_copy_call_ns));
    size_t end = first_op_ending_from(history, period.end_ns + history->longest_lag_ns);

    return first < end ? (struct past_ops){history->ops.items + first, history->ops.items + end}
                       : (struct past_ops){0};
}

static void account_memory(const struct gpu_history *history, struct period period,
                           struct step_gpu *gpu)
{
    for (size_t i = sub_sat(memory_changes_by(history, period.start_ns), 1);
         i < history->memory.count && history->memory.items[i].time_ns < period.end_ns; i++) {
        const struct gpu_memory_use *use = &history->memory.items[i];

        gpu->has_memory = true;
        gpu->memory.has_used |= use->has_used;
        gpu->memory.held_bytes = max_u64(gpu->memory.held_bytes, use->held_bytes);
        gpu->memory.used_bytes = max_u64(gpu->memory.used_bytes, use->used_bytes);
    }
}

static void account_ops(const struct gpu_history *history, struct period period,
                        struct step_gpu *gpu)
{
    struct past_ops ops = gpu_history_ops_around(history, period);
    uint64_t message_ns = 0, quickest_ns = UINT64_MAX;

    for (const struct past_op *op = ops.first; op != ops.end; op++) {
        uint64_t length_ns = period_length(op->period);

        if (!was_launched_in(op, period))
            continue;
        gpu->last_end_ns = op->period.end_ns;
        if (op->is_pageable) {
            gpu->pageable_bytes += op->host_bytes;
        } else if (op->host_bytes) {
            gpu->pinned_bytes += op->host_bytes;
            gpu->pinned_ns += length_ns;
        }
        if (op->is_message) {
            gpu->messages++;
            gpu->named_messages += op->is_named;
            message_ns += length_ns;
            quickest_ns = min_u64(quickest_ns, length_ns);
        }
        if (op->kind == GPU_KERNEL) {
            gpu->kernels += 1 + op->more_kernels;
            gpu->kernel_ns += length_ns + op->overlap_ns;
            gpu->collective_ns += op->work == WORK_COLLECTIVE ? length_ns : 0;
            gpu->devices |= UINT64_C(1) << op->device % 64;
        }
    }
    gpu->message_wait_ns = message_ns - gpu->messages * quickest_ns;
}

static void account_allocations(const struct gpu_history *history, struct period period,
                                struct step_gpu *gpu)
{
    size_t end = first_hold_ending_from(history, period.end_ns);

    for (size_t i = first_hold_ending_from(history, period.start_ns); i < end; i++) {
        gpu->allocations += history->holds.items[i].reason == HOLD_ALLOCATION;
        gpu->failed_allocations += history->holds.items[i].has_failed;
    }
}

/* A GPU that gets only a stray tensor is not one that the job means to use. */
static void account_devices(const struct gpu_history *history, struct period period,
                            struct step_gpu *gpu, device_time_list *times)
{
    uint64_t idle_ns = 0, used = 0;

    vector_for_each (device, &history->devices) {
        uint64_t busy_ns = period_set_overlap(&device->busy, period);

        if (busy_ns)
            vector_push(times, (struct device_time){.device = device->device, .busy_ns = busy_ns});
        if (busy_ns > gpu->busy_ns / history->devices.count / MINOR_DIVISOR) {
            idle_ns += gpu->busy_ns - busy_ns;
            used++;
        }
    }
    gpu->imbalance_ns = used > 1 ? idle_ns / used : 0;
}

void gpu_history_account(const struct gpu_history *history, struct step *step,
                         struct step_detail *detail)
{
    struct step_gpu *gpu = &step->gpu;
    struct period period = step->period;

    step->has_gpu = period.start_ns >= history->whole_since_ns;
    if (!step->has_gpu)
        return;
    account_ops(history, period, gpu);
    account_allocations(history, period, gpu);
    gpu->busy_ns = period_set_overlap(&history->busy, period);
    account_devices(history, period, gpu, &detail->device_times);
    vector_for_each (input, &detail->inputs.periods)
        gpu->starved_ns += period_length(*input) - period_set_overlap(&history->busy, *input);
    account_memory(history, period, gpu);
}
