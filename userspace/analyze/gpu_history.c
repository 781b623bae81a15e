// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/history.h"

#define MAX_INTERVALS (1 << 19)
#define MAX_OPS (1 << 21)

void thread_history_add(struct thread_history *history, struct string_pool *strings,
                        const struct interval *interval)
{
    struct past_interval past = {interval->period, interval->state, NULL, NULL};

    if (interval->state == STATE_BLOCKED) {
        past.syscall = intern(strings, interval->cycle->syscall);
        past.resource = intern(strings, interval->cycle->resource);
    }
    if (history->intervals.count == MAX_INTERVALS)
        vector_remove(&history->intervals, 0, MAX_INTERVALS / 4);
    vector_push(&history->intervals, past);
}

static size_t first_interval_after(const struct thread_history *history, uint64_t time_ns)
{
    return vector_partition(&history->intervals, past, past->period.end_ns <= time_ns);
}

void thread_history_forget_before(struct thread_history *history, uint64_t time_ns)
{
    vector_remove(&history->intervals, 0, first_interval_after(history, time_ns));
    if (!history->intervals.count)
        vector_deinit(&history->intervals);
}

static void add_wait(struct step_detail *detail, const struct past_interval *past, bool is_input,
                     uint64_t blocked_ns)
{
    if (past->state == STATE_BLOCKED && blocked_ns)
        vector_push(&detail->waits,
                    (struct step_wait){past->syscall, past->resource, is_input, blocked_ns});
}

void thread_history_account(const struct thread_history *history, struct step *step,
                            struct step_detail *detail)
{
    for (size_t i = first_interval_after(history, step->period.start_ns);
         i < history->intervals.count; i++) {
        const struct past_interval *past = &history->intervals.items[i];
        struct period inside = period_clip(past->period, step->period);

        if (!period_length(inside))
            break;
        uint64_t input_ns = period_set_overlap(&detail->inputs, inside);
        uint64_t work_ns = period_length(inside) - input_ns;

        step->has_states = true;
        step->input_state_ns[past->state] += input_ns;
        step->work_state_ns[past->state] += work_ns;
        add_wait(detail, past, true, input_ns);
        add_wait(detail, past, false, work_ns);
    }
}

static size_t first_op_ending_from(const struct gpu_history *history, uint64_t time_ns)
{
    return vector_partition(&history->ops, op, op->period.end_ns < time_ns);
}

void gpu_history_forget_before(struct gpu_history *history, uint64_t time_ns)
{
    time_ns = excess(time_ns, history->longest_lead_ns);
    vector_remove(&history->ops, 0, first_op_ending_from(history, time_ns));
    period_set_forget_before(&history->busy, time_ns);
}

void gpu_history_add(struct gpu_history *history, const struct gpu_op *op)
{
    if (history->ops.count >= MAX_OPS) {
        history->whole_since_ns = history->ops.items[MAX_OPS / 4].period.end_ns + 1;
        vector_remove(&history->ops, 0, MAX_OPS / 4);
        period_set_forget_before(&history->busy, history->whole_since_ns);
    }
    vector_push(&history->ops,
                (struct past_op){op->period, op->launcher ? op->launch_ns : UINT64_MAX,
                                 op->record->device, op->record->kind == GPU_KERNEL});
    period_set_add(&history->busy, op->period);
    if (op->launcher) {
        history->longest_lag_ns =
            max_u64(history->longest_lag_ns, excess(op->period.end_ns, op->launch_ns));
        history->longest_lead_ns =
            max_u64(history->longest_lead_ns, excess(op->launch_ns, op->period.end_ns));
    }
}

void gpu_history_deinit(struct gpu_history *history)
{
    vector_deinit(&history->ops);
    period_set_deinit(&history->busy);
}

void gpu_history_account(const struct gpu_history *history, struct step *step,
                         const struct step_detail *detail)
{
    struct step_gpu *gpu = &step->gpu;
    struct period period = step->period;

    step->has_gpu = period.start_ns >= history->whole_since_ns;
    if (!step->has_gpu)
        return;
    size_t first = first_op_ending_from(history, excess(period.start_ns, history->longest_lead_ns));
    size_t last = first_op_ending_from(history, period.end_ns + history->longest_lag_ns);

    for (size_t i = first; i < last; i++) {
        const struct past_op *op = &history->ops.items[i];

        if (op->launch_ns < period.start_ns || op->launch_ns >= period.end_ns)
            continue;
        gpu->last_end_ns = op->period.end_ns;
        if (op->is_kernel) {
            gpu->kernels++;
            gpu->kernel_ns += period_length(op->period);
            gpu->devices |= UINT64_C(1) << op->device % 64;
        }
    }
    gpu->busy_ns = period_set_overlap(&history->busy, period);
    vector_for_each (input, &detail->inputs.periods)
        gpu->starved_ns += period_length(*input) - period_set_overlap(&history->busy, *input);
}
