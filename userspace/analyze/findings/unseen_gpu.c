// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/unseen_gpu.h"

#include "analyze/findings/loop_gpus.h"

/* False if NVML does not say. */
static bool find_busy_percent(const struct model *model, const struct loop_summary *loop,
                              uint32_t *percent)
{
    const struct gpu_health *health = health_of_loop(model, loop);

    *percent = 0;
    if (!health) /* the process is on none of them, if any were read */
        return model->gpu.health.all.count > 0;
    struct health_means means = gpu_health_means(health, loop_summary_period(loop));

    *percent = means.busy_percent;
    return means.samples && (health->last.known & FIGURE_BUSY);
}

/* Then the GPU has nothing to do while the next batch is awaited. */
static bool loses_input_after_waits(const struct loop_summary *loop)
{
    const struct step *steps = loop_summary_first_counted(loop);
    uint64_t input_ns = 0;

    for (size_t i = 1; i < loop->totals.steps; i++)
        input_ns += steps[i - 1].ends_with_gpu_wait ? step_input_ns(&steps[i]) : 0;
    return input_ns > loop->lost_ns / 2;
}

bool is_in_doubt_without_gpu(const struct model *model, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const struct gpu_health *health = health_of_loop(model, loop);
    uint32_t pid = loop->loop->thread->pid, busy_percent;
    bool knows_busy = find_busy_percent(model, loop, &busy_percent);
    bool is_often_idle = busy_percent <= 100 - SLOW_PERCENT;

    if (totals->gpu_steps || (!totals->gpu_wait_ns && !gpu_find_process(&model->gpu, pid)))
        return false;
    if (loop->verdict == VERDICT_SLOW)
        return !(knows_busy && is_often_idle) && !loses_input_after_waits(loop);
    /* A process may load CUDA and never use it. */
    bool uses_gpu = totals->gpu_wait_ns || (health && gpu_health_lists(health, pid));

    return loop->verdict == VERDICT_OK && uses_gpu && knows_busy && is_often_idle;
}

char *describe_unseen_gpu(const struct model *model, const struct loop_summary *loop)
{
    struct short_text lost = format_share(loop->lost_ns, loop->totals.whole_ns);
    uint32_t percent;

    if (!find_busy_percent(model, loop, &percent))
        return format_string("the host loses %s of the loop, but the GPU may be at work meanwhile, "
                             "and its work was not recorded.",
                             lost.text);
    if (percent > 100 - SLOW_PERCENT)
        return format_string("the host loses %s of the loop, but the GPU is busy for %u%% of the "
                             "time, and so probably hides that.",
                             lost.text, percent);
    return format_string("the GPU is busy for only %u%% of the time. Its work was not recorded, so "
                         "the cause is not known.",
                         percent);
}
