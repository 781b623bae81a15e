// SPDX-License-Identifier: BSD-2-Clause
/* Cleanup and queries for a finished summary. */
#include "analyze/summary/summary.h"

#include "analyze/core/probe_cost.h"

void summary_deinit(struct summary *summary)
{
    vector_for_each (loop, &summary->loops)
        loop_summary_deinit(loop);
    vector_deinit(&summary->loops);
    finding_list_deinit(&summary->findings);
    finding_list_deinit(&summary->minor);
    hang_list_deinit(&summary->hangs);
    vector_deinit(&summary->phases);
    vector_deinit(&summary->loads);
    vector_for_each (warning, &summary->warnings)
        free(*warning);
    vector_deinit(&summary->warnings);
    rank_set_deinit(&summary->join.own_ranks);
    free(summary->no_gpu_reason);
    event_density_deinit(&summary->density);
    step_spool_deinit(&summary->spool);
    if (summary->analysis)
        analysis_destroy(summary->analysis);
}

const struct loop_summary *summary_main_loop(const struct summary *summary, uint32_t pid)
{
    vector_for_each (loop, &summary->loops)
        if (loop->loop->thread->pid == pid)
            return loop;
    return NULL;
}

uint64_t summary_probe_cost_ns(const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    uint64_t switch_ns =
        recording->settings.level == LEVEL_LIGHT ? LIGHT_SWITCH_COST_NS : SWITCH_COST_NS;
    uint64_t cost_ns = recording->cost.uprobe_cost_ns + recording->cost.stack_cost_ns;

    if (recording->settings.no_probes_reason)
        return 0;
    vector_for_each (thread, &summary->model->threads.all) {
        cost_ns += (*thread)->switches * switch_ns;
        vector_for_each (syscall, &(*thread)->syscalls)
            cost_ns += syscall->count * SYSCALL_COST_NS;
    }
    return cost_ns;
}

enum verdict_kind summary_verdict(const struct summary *summary)
{
    enum verdict_kind worst = summary->hangs.count ? VERDICT_HANG : VERDICT_NONE;

    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);

        worst = max_u64(worst, loop->verdict);
        if (joined && joined->job && joined->job->ranks.count > 1)
            worst = max_u64(worst, job_verdict(joined->job));
    }
    return worst;
}
