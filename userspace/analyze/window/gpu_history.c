// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/gpu_history.h"

#define MAX_ITEMS (1 << 20) /* of each kind */

static size_t first_op_ending_from(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->ops, op, op->period.end_ns < time_ns);
}

static size_t memory_changes_by(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->memory, use, use->time_ns <= time_ns);
}

void gpu_history_forget_before(struct gpu_history *history, uint64_t time_ns)
{
    vector_remove(&history->ops, 0, first_op_ending_from(history, time_ns));
    vector_remove(&history->syncs, 0,
                  vector_partition(&history->syncs, call, call->period.end_ns < time_ns));
    vector_remove(&history->memory, 0, excess(memory_changes_by(history, time_ns), 1));
    period_set_forget_before(&history->busy, time_ns);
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

static bool is_blocking_copy(const struct gpu_op *op)
{
    const char *call = op->launch.name ?: "";

    return (op->record->kind == GPU_COPY_TO_DEVICE || op->record->kind == GPU_COPY_TO_HOST) &&
           strstr(call, "Memcpy") && !strstr(call, "Async");
}

void gpu_history_add(struct gpu_history *history, const struct gpu_op *op)
{
    bool is_pageable = is_pageable_copy(op->record);
    struct past_op past = {
        .period = op->period,
        .launch = op->launch,
        .pageable_bytes = is_pageable ? op->record->bytes : 0,
        .device = (uint8_t)op->record->device,
        .kind = (uint8_t)min_u64(op->record->kind, UINT8_MAX),
        .work = gpu_work_of(op->record),
        .is_pageable = is_pageable,
        .holds_host = is_pageable || is_blocking_copy(op),
    };

    make_room(history, &history->ops, period.end_ns);
    /* They come in order, but for those that were moved to their launch. */
    size_t place = first_op_ending_from(history, past.period.end_ns + 1);

    vector_push(&history->ops, past);
    memmove(history->ops.items + place + 1, history->ops.items + place,
            (history->ops.count - 1 - place) * sizeof(past));
    history->ops.items[place] = past;
    period_set_add(&history->busy, op->period);
    history->longest_lag_ns =
        max_u64(history->longest_lag_ns,
                op->period.end_ns - (op->launch.thread ? op->launch.period : op->period).start_ns);
    if (past.holds_host)
        history->longest_copy_call_ns =
            max_u64(history->longest_copy_call_ns, period_length(op->launch.period));
}

void gpu_history_add_sync(struct gpu_history *history, const struct gpu_call *call)
{
    make_room(history, &history->syncs, period.end_ns);
    /* The runtime's call takes the place of the driver's inside it. */
    if (history->syncs.count && vector_last(&history->syncs)->thread == call->thread &&
        vector_last(&history->syncs)->period.start_ns >= call->period.start_ns)
        history->syncs.count--;
    vector_push(&history->syncs, *call);
    history->longest_sync_ns = max_u64(history->longest_sync_ns, period_length(call->period));
}

void gpu_history_add_memory(struct gpu_history *history, const struct gpu_memory_use *use)
{
    make_room(history, &history->memory, time_ns);
    vector_push(&history->memory, *use);
}

void gpu_history_deinit(struct gpu_history *history)
{
    vector_deinit(&history->ops);
    vector_deinit(&history->syncs);
    vector_deinit(&history->memory);
    period_set_deinit(&history->busy);
}

struct past_ops gpu_history_ops_around(const struct gpu_history *history, struct period period)
{
    /* The call of a copy may outlast it. */
    size_t first =
        first_op_ending_from(history, excess(period.start_ns, history->longest_copy_call_ns));
    size_t end = first_op_ending_from(history, period.end_ns + history->longest_lag_ns);

    return first < end ? (struct past_ops){history->ops.items + first, history->ops.items + end}
                       : (struct past_ops){0};
}

static void account_memory(const struct gpu_history *history, struct period period,
                           struct step_gpu *gpu)
{
    for (size_t i = excess(memory_changes_by(history, period.start_ns), 1);
         i < history->memory.count && history->memory.items[i].time_ns < period.end_ns; i++) {
        const struct gpu_memory_use *use = &history->memory.items[i];

        gpu->has_memory = true;
        gpu->memory.has_used |= use->has_used;
        gpu->memory.held_bytes = max_u64(gpu->memory.held_bytes, use->held_bytes);
        gpu->memory.used_bytes = max_u64(gpu->memory.used_bytes, use->used_bytes);
    }
}

void gpu_history_account(const struct gpu_history *history, struct step *step,
                         const struct step_detail *detail)
{
    struct step_gpu *gpu = &step->gpu;
    struct period period = step->period;
    struct past_ops ops = gpu_history_ops_around(history, period);

    step->has_gpu = period.start_ns >= history->whole_since_ns;
    if (!step->has_gpu)
        return;
    for (const struct past_op *op = ops.first; op != ops.end; op++) {
        if (!was_launched_in(op, period))
            continue;
        gpu->last_end_ns = op->period.end_ns;
        gpu->pageable_bytes += op->pageable_bytes;
        if (op->kind == GPU_KERNEL) {
            gpu->kernels++;
            gpu->kernel_ns += period_length(op->period);
            gpu->collective_ns += op->work == WORK_COLLECTIVE ? period_length(op->period) : 0;
            gpu->devices |= UINT64_C(1) << op->device % 64;
        }
    }
    gpu->busy_ns = period_set_overlap(&history->busy, period);
    vector_for_each (input, &detail->inputs.periods)
        gpu->starved_ns += period_length(*input) - period_set_overlap(&history->busy, *input);
    account_memory(history, period, gpu);
}
