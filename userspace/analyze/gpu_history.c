// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/gpu_history.h"

#define MAX_OPS (1 << 21)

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
                                 op->record->device, op->record->kind == GPU_KERNEL,
                                 op->record->name && strstr(op->record->name, "nccl")});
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
            gpu->collective_ns += op->is_collective ? period_length(op->period) : 0;
            gpu->devices |= UINT64_C(1) << op->device % 64;
        }
    }
    gpu->busy_ns = period_set_overlap(&history->busy, period);
    vector_for_each (input, &detail->inputs.periods)
        gpu->starved_ns += period_length(*input) - period_set_overlap(&history->busy, *input);
}
