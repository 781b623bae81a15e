// SPDX-License-Identifier: BSD-2-Clause
/* Turns rises in the GPU loss counters into periods with unreliable data. */
#include "model/gpu_losses.h"

/*
 * Ignore up to HARMLESS_LOSSES lost records, plus one for every OPS_PER_HARMLESS_LOSS recent
 * operations. A few are always lost if tracing stops while kernels are running.
 */
#define HARMLESS_LOSSES 8
#define OPS_PER_HARMLESS_LOSS 20
#define DELIVERY_NS (500 * MILLISECOND) /* from an operation's end until its record arrives */

static const char *const counters[GPU_LOSS_COUNTERS] = {
    "agent_ring_full", "cupti_dropped", "cupti_unreadable", "gpu_untimed", "gpu_mistimed"};

/* Counters are read at each tick, so an increase covers the time since the previous tick. */
static void push_loss(struct gpu_losses *losses, const struct record *record)
{
    for (size_t i = 0; i < GPU_LOSS_COUNTERS; i++) {
        if (strcmp(record->loss.counter ?: "", counters[i]) != 0)
            continue;
        uint64_t lost = sub_sat(record->loss.count, losses->counts[i]);

        losses->counts[i] = record->loss.count;
        uint64_t recent_ops = losses->ops - losses->ticks[1].ops;

        if (lost > HARMLESS_LOSSES + recent_ops / OPS_PER_HARMLESS_LOSS)
            period_set_add(
                &losses->lossy_periods,
                (struct period){.start_ns = sub_sat(losses->ticks[1].time_ns, DELIVERY_NS),
                                .end_ns = record->time_ns});
    }
}

void gpu_losses_push(struct gpu_losses *losses, const struct record *record)
{
    if (record->kind == RECORD_GPU_OP) {
        losses->ops++;
    } else if (record->kind == RECORD_LOSS) {
        push_loss(losses, record);
    } else if (record->kind == RECORD_TICK) {
        losses->ticks[1] = losses->ticks[0];
        losses->ticks[0].time_ns = record->time_ns;
        losses->ticks[0].ops = losses->ops;
    }
}

void gpu_losses_deinit(struct gpu_losses *losses)
{
    period_set_deinit(&losses->lossy_periods);
}
