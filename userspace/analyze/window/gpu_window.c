// SPDX-License-Identifier: BSD-2-Clause
/* Stores a process's recent GPU ops, blocking calls and memory use, and sums them for a step. */
#include "analyze/window/gpu_window.h"

#define MAX_ITEMS (1 << 20) /* the limit for each of `ops`, `holds` and `memory` */
#define CUDA_OUT_OF_MEMORY 2

#define MIN_OPS_TO_PACK (1 << 16)
#define PACKED_SPAN_NS (2 * MILLISECOND)
/* A merged gap must stay too short to be mistaken for a stall of the queue or of the host. */
#define PACKED_QUEUE_GAP_NS (50 * MICROSECOND)
#define PACKED_IDLE_GAP_NS (500 * MICROSECOND)

static size_t first_op_ending_from(const struct gpu_window *window, uint64_t time_ns)
{
    return vector_partition(&window->ops, op, op->period.end_ns < time_ns);
}

static size_t first_hold_ending_from(const struct gpu_window *window, uint64_t time_ns)
{
    return vector_partition(&window->holds, hold, hold->call.period.end_ns < time_ns);
}

static size_t memory_changes_by(const struct gpu_window *window, uint64_t time_ns)
{
    return vector_partition(&window->memory, use, use->time_ns <= time_ns);
}

static void update_longest_lag(struct gpu_window *window, const struct past_op *op)
{
    uint64_t start_ns = op->launch.thread ? op->launch.period.start_ns : op->period.start_ns;

    window->longest_lag_ns = max_u64(window->longest_lag_ns, op->period.end_ns - start_ns);
}

/* Frees most of a large vector that is nearly empty, as it is while a long step waits for input. */
#define shrink_if_sparse(vector)                                                                   \
    do {                                                                                           \
        if ((vector)->capacity > MIN_OPS_TO_PACK && (vector)->count < (vector)->capacity / 8) {    \
            (vector)->capacity = 2 * (vector)->count + 1;                                          \
            (vector)->items =                                                                      \
                reallocate((vector)->items, (vector)->capacity, sizeof(*(vector)->items));         \
        }                                                                                          \
    } while (0)

void gpu_window_forget_before(struct gpu_window *window, uint64_t time_ns)
{
    size_t expired = first_op_ending_from(window, time_ns);

    vector_remove(&window->ops, 0, expired);
    /* Recompute the lag, or one op that started late would widen every later search. */
    if (expired) {
        window->longest_lag_ns = 0;
        vector_for_each (op, &window->ops)
            update_longest_lag(window, op);
    }
    vector_remove(&window->holds, 0, first_hold_ending_from(window, time_ns));
    vector_remove(&window->memory, 0, sub_sat(memory_changes_by(window, time_ns), 1));
    period_set_forget_before(&window->busy, time_ns);
    vector_for_each (device, &window->devices) {
        period_set_forget_before(&device->busy, time_ns);
        shrink_if_sparse(&device->busy.periods);
    }
    shrink_if_sparse(&window->busy.periods);
    shrink_if_sparse(&window->ops);
}

/* If the list is full, drops its oldest quarter, and everything as old in the other lists. */
#define make_room(window, list, time_member)                                                       \
    do {                                                                                           \
        if ((list)->count < MAX_ITEMS)                                                             \
            break;                                                                                 \
        (window)->complete_since_ns =                                                              \
            max_u64((window)->complete_since_ns, (list)->items[MAX_ITEMS / 4].time_member + 1);    \
        (window)->dropped += MAX_ITEMS / 4;                                                        \
        vector_remove(list, 0, MAX_ITEMS / 4);                                                     \
        gpu_window_forget_before(window, (window)->complete_since_ns);                             \
    } while (0)

static bool is_host_copy(const struct gpu_op *op)
{
    return op->record->kind == GPU_COPY_TO_DEVICE || op->record->kind == GPU_COPY_TO_HOST;
}

static bool is_blocking_copy(const struct gpu_op *op)
{
    const char *call = op->launch.name ?: "";

    return is_host_copy(op) && strstr(call, "Memcpy") && !strstr(call, "Async");
}

/*
 * NCCL uses its SendRecv kernel for an all-to-all too. Only NCCL's payloads distinguish an
 * all-to-all from a message.
 */
static bool is_message(const struct gpu_op *op)
{
    if (op->collectives)
        return is_point_to_point(op->collectives->calls[0].kind);
    return op->work == WORK_COLLECTIVE && strstr(op->record->name, "SendRecv");
}

/*
 * A framework's blocking upload is an asynchronous copy, followed at once by a wait for the stream.
 * Relabels such a wait as HOLD_UPLOAD.
 */
static void detect_blocking_upload(struct gpu_window *window, const struct gpu_call *launch)
{
    size_t next = first_hold_ending_from(window, launch->period.end_ns + 1);
    struct past_hold *hold = next < window->holds.count ? &window->holds.items[next] : NULL;

    if (hold && hold->reason == HOLD_SYNC && hold->call.thread == launch->thread &&
        hold->call.period.start_ns >= launch->period.end_ns &&
        hold->call.period.start_ns <= launch->period.end_ns + LAUNCH_LATENCY_NS)
        hold->reason = HOLD_UPLOAD;
}

static struct device_window *ensure_device(struct gpu_window *window, uint32_t id)
{
    size_t index = vector_partition(&window->devices, device, device->device < id);

    if (index == window->devices.count || window->devices.items[index].device != id) {
        vector_push(&window->devices, (struct device_window){0});
        memmove(window->devices.items + index + 1, window->devices.items + index,
                (window->devices.count - 1 - index) * sizeof(*window->devices.items));
        window->devices.items[index] = (struct device_window){.device = id};
    }
    return &window->devices.items[index];
}

void gpu_window_add(struct gpu_window *window, const struct gpu_op *op)
{
    bool is_pageable = is_pageable_copy(op->record);
    struct past_op past = {
        .period = op->period,
        .launch = op->launch,
        .host_bytes = is_host_copy(op) ? op->record->bytes : 0,
        .device = (uint8_t)op->record->device,
        .kind = (uint8_t)min_u64(op->record->kind, UINT8_MAX),
        .work = op->work,
        .is_pageable = is_pageable,
        .blocks_host = is_pageable || is_blocking_copy(op),
        .is_message = is_message(op),
        .has_nccl_payload = op->collectives != NULL,
        .is_in_graph = op->record->graph != 0,
    };

    if (op->record->kind == GPU_COPY_TO_DEVICE)
        detect_blocking_upload(window, &op->launch);
    make_room(window, &window->ops, period.end_ns);
    /* Ops arrive in order of their ends, except those that model/ moved to their launch time. */
    size_t index = window->ops.count;

    if (index && vector_last(&window->ops)->period.end_ns > past.period.end_ns)
        index = first_op_ending_from(window, past.period.end_ns + 1);

    vector_push(&window->ops, past);
    memmove(window->ops.items + index + 1, window->ops.items + index,
            (window->ops.count - 1 - index) * sizeof(past));
    window->ops.items[index] = past;
    period_set_add(&window->busy, op->period);
    period_set_add(&ensure_device(window, op->record->device)->busy, op->period);
    update_longest_lag(window, &past);
    if (past.blocks_host)
        window->longest_copy_call_ns =
            max_u64(window->longest_copy_call_ns, period_length(op->launch.period));
}

static bool is_plain_kernel(const struct past_op *op, struct period launched)
{
    return op->kind == GPU_KERNEL && op->work == WORK_COMPUTE && was_launched_in(op, launched);
}

/*
 * Merges `op` into `packed` if it fits. `end_ns` is when the last kernel in `packed` really ended.
 * Packing moves the gaps between the kernels to after `packed`, so its period may end before
 * `end_ns`.
 */
static bool try_to_pack(struct past_op *packed, uint64_t end_ns, const struct past_op *op)
{
    bool was_queued = op->period.start_ns > op->launch.period.end_ns + LAUNCH_LATENCY_NS;
    uint64_t gaps_ns = max_u64(op->period.start_ns, end_ns) - packed->period.end_ns;
    uint64_t added_ns = op->period.end_ns - max_u64(op->period.start_ns, end_ns);

    if (op->launch.thread != packed->launch.thread || op->device != packed->device ||
        op->is_in_graph != packed->is_in_graph || op->period.start_ns < packed->period.start_ns ||
        op->period.end_ns - packed->period.start_ns > PACKED_SPAN_NS ||
        gaps_ns > (was_queued ? PACKED_QUEUE_GAP_NS : PACKED_IDLE_GAP_NS) ||
        packed->overlap_ns > UINT32_MAX / 2)
        return false;
    packed->period.end_ns += added_ns;
    packed->overlap_ns += (uint32_t)(period_length(op->period) - added_ns);
    packed->packed_kernels++;
    return true;
}

void gpu_window_pack(struct gpu_window *window, struct period launched)
{
    struct period range = {max_u64(launched.start_ns, window->packed_until_ns), launched.end_ns};

    if (window->ops.count < MIN_OPS_TO_PACK || !period_length(range))
        return;
    struct past_op *ops = window->ops.items;
    size_t first = first_op_ending_from(window, range.start_ns), kept = first;
    size_t end = first_op_ending_from(window, range.end_ns);
    uint64_t end_ns = 0;

    for (size_t i = first; i < end; i++) {
        struct past_op op = ops[i];

        if (kept == first || !is_plain_kernel(&op, launched) ||
            !is_plain_kernel(&ops[kept - 1], launched) || !try_to_pack(&ops[kept - 1], end_ns, &op))
            ops[kept++] = op;
        end_ns = op.period.end_ns;
    }
    vector_remove(&window->ops, kept, end - kept);
    period_set_coarsen(&window->busy, range, PACKED_SPAN_NS);
    vector_for_each (device, &window->devices)
        period_set_coarsen(&device->busy, range, PACKED_SPAN_NS);
    window->packed_until_ns = range.end_ns;
}

/*
 * Returns HOLD_REASONS if the call is not a hold. Waiting on a full command buffer does not count,
 * because the host is then already far ahead of the GPU.
 */
static enum hold_reason hold_reason_of(const struct gpu_call_record *record)
{
    const char *name = record->name ?: "";

    if (record->kind == GPU_CALL_OVERHEAD) {
        bool is_loading = strcasestr(name, "compil") || strcasestr(name, "loading");

        return is_loading ? HOLD_LOADING : HOLD_REASONS;
    }
    if (record->kind == GPU_CALL_WAIT)
        return strstr(name, "Free") ? HOLD_ALLOCATION : HOLD_SYNC;
    return record->kind == GPU_CALL_ALLOCATE ? HOLD_ALLOCATION : HOLD_REASONS;
}

void gpu_window_add_call(struct gpu_window *window, const struct gpu_call *call,
                         const struct gpu_call_record *record)
{
    enum hold_reason reason = hold_reason_of(record);

    if (reason == HOLD_REASONS)
        return;
    make_room(window, &window->holds, call.period.end_ns);
    const struct past_hold *last = window->holds.count ? vector_last(&window->holds) : NULL;

    /* A CUDA runtime call and the driver call inside it are both reported. Keep the outer one. */
    if (last && last->reason == reason && last->call.thread == call->thread &&
        last->call.period.start_ns >= call->period.start_ns)
        window->holds.count--;
    vector_push(&window->holds, (struct past_hold){
                                    .call = *call,
                                    .reason = reason,
                                    .has_failed = record->result == CUDA_OUT_OF_MEMORY,
                                });
    window->longest_hold_ns = max_u64(window->longest_hold_ns, period_length(call->period));
}

void gpu_window_add_memory(struct gpu_window *window, const struct gpu_memory_use *use)
{
    make_room(window, &window->memory, time_ns);
    vector_push(&window->memory, *use);
}

void gpu_window_deinit(struct gpu_window *window)
{
    vector_deinit(&window->ops);
    vector_deinit(&window->holds);
    vector_for_each (device, &window->devices)
        period_set_deinit(&device->busy);
    vector_deinit(&window->devices);
    vector_deinit(&window->memory);
    period_set_deinit(&window->busy);
}

struct gpu_op_range gpu_window_ops_around(const struct gpu_window *window, struct period period)
{
    /* A copy's call may return after the copy has ended. */
    size_t first =
        first_op_ending_from(window, sub_sat(period.start_ns, window->longest_copy_call_ns));
    size_t end = first_op_ending_from(window, period.end_ns + window->longest_lag_ns);

    if (first >= end)
        return (struct gpu_op_range){0};
    return (struct gpu_op_range){.first = window->ops.items + first,
                                 .end = window->ops.items + end};
}

static void account_memory(const struct gpu_window *window, struct period period,
                           struct step_gpu *gpu)
{
    for (size_t i = sub_sat(memory_changes_by(window, period.start_ns), 1);
         i < window->memory.count && window->memory.items[i].time_ns < period.end_ns; i++) {
        const struct gpu_memory_use *use = &window->memory.items[i];

        gpu->has_memory = true;
        gpu->memory.has_used |= use->has_used;
        gpu->memory.held_bytes = max_u64(gpu->memory.held_bytes, use->held_bytes);
        gpu->memory.used_bytes = max_u64(gpu->memory.used_bytes, use->used_bytes);
    }
}

static void account_ops(const struct gpu_window *window, struct period period, struct step_gpu *gpu)
{
    struct gpu_op_range ops = gpu_window_ops_around(window, period);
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
            if (op->has_nccl_payload)
                gpu->named_messages++;
            message_ns += length_ns;
            quickest_ns = min_u64(quickest_ns, length_ns);
        }
        if (op->kind == GPU_KERNEL) {
            gpu->kernels += 1 + op->packed_kernels;
            gpu->kernel_ns += length_ns + op->overlap_ns;
            gpu->collective_ns += op->work == WORK_COLLECTIVE ? length_ns : 0;
            gpu->devices |= UINT64_C(1) << (op->device % 64);
        }
    }
    gpu->message_wait_ns = message_ns - gpu->messages * quickest_ns;
}

static void account_allocations(const struct gpu_window *window, struct period period,
                                struct step_gpu *gpu)
{
    size_t end = first_hold_ending_from(window, period.end_ns);

    for (size_t i = first_hold_ending_from(window, period.start_ns); i < end; i++) {
        if (window->holds.items[i].reason == HOLD_ALLOCATION)
            gpu->allocations++;
        if (window->holds.items[i].has_failed)
            gpu->failed_allocations++;
    }
}

/*
 * Finds each GPU's busy time, and the imbalance. A GPU with very little work, such as one that only
 * holds a stray tensor, is left out of the imbalance because the job does not mean to use it.
 */
static void account_devices(const struct gpu_window *window, struct period period,
                            struct step_gpu *gpu, device_time_list *times)
{
    uint64_t idle_ns = 0, used = 0;

    vector_for_each (device, &window->devices) {
        uint64_t busy_ns = period_set_overlap(&device->busy, period);

        if (busy_ns)
            vector_push(times, (struct device_time){.device = device->device, .busy_ns = busy_ns});
        if (busy_ns > gpu->busy_ns / window->devices.count / MINOR_DIVISOR) {
            idle_ns += gpu->busy_ns - busy_ns;
            used++;
        }
    }
    gpu->imbalance_ns = used > 1 ? idle_ns / used : 0;
}

void gpu_window_account(const struct gpu_window *window, struct step *step,
                        struct step_detail *detail)
{
    struct step_gpu *gpu = &step->gpu;
    struct period period = step->period;

    step->has_gpu = period.start_ns >= window->complete_since_ns;
    if (!step->has_gpu)
        return;
    account_ops(window, period, gpu);
    account_allocations(window, period, gpu);
    gpu->busy_ns = period_set_overlap(&window->busy, period);
    account_devices(window, period, gpu, &detail->device_times);
    vector_for_each (input, &detail->inputs.periods)
        gpu->starved_ns += period_length(*input) - period_set_overlap(&window->busy, *input);
    account_memory(window, period, gpu);
}
