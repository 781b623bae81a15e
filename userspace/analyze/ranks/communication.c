// SPDX-License-Identifier: BSD-2-Clause
/* Finds slow links and pipeline bubbles, and writes the evidence for communication findings. */
#include "analyze/ranks/communication.h"

#include "base/text.h"

#define SHOWN_GROUPS 2
/* Smaller messages are limited by latency, so their rate says nothing about the link. */
#define LATENCY_BOUND_BYTES 65536

/* How much longer the group takes than similar groups do, in each of this rank's steps. */
static uint64_t extra_ns(const struct group *group, const struct rank_loop *loop)
{
    if (!group->is_slow)
        return 0;
    return (uint64_t)((double)group_total_transfer_ns(group) *
                      (1 - group_rate(group) / group->baseline_rate) / (double)loop->steps.count);
}

/* Whether the process has a much faster group on the same kind of link (local or between hosts). */
static bool has_fast_group(const struct rank_process *process, const struct group *slow)
{
    vector_for_each (group, &process->groups)
        if ((*group)->is_fully_recorded && ((*group)->hosts > 1) == (slow->hosts > 1) &&
            !(*group)->is_slow && group_rate(*group) > 2 * group_rate(slow))
            return true;
    return false;
}

/*
 * If a rank has a slow link, every group that it is in is slow. The other ranks of those groups are
 * in fewer slow groups, or are also in a fast one. So each rank is scored by its symptoms (slow
 * groups, and link faults from NVML). If the top score is tied, no rank is named.
 */
void find_slow_link(struct rank_job *job)
{
    size_t best_score = 0;
    uint64_t max_ns = 0;

    vector_for_each (each, &job->ranks) {
        const struct rank_loop *loop = *each;
        const struct group *worst = NULL;
        size_t symptoms = 0;
        uint64_t lost_ns = 0;

        for (size_t i = 0; loop->process && i < loop->process->groups.count; i++) {
            const struct group *group = loop->process->groups.items[i];

            if (group->is_slow)
                symptoms++;
            lost_ns += extra_ns(group, loop);
            if (group->is_slow && (!worst || extra_ns(group, loop) > extra_ns(worst, loop)))
                worst = group;
        }
        if (!worst || !has_percent(lost_ns, loop->totals.whole_median_ns, LISTED_PERCENT))
            continue;
        if (loop->process->link_health.lines.count)
            symptoms++;
        size_t score = 2 * symptoms - (has_fast_group(loop->process, worst) ? 1 : 0);

        if (score > best_score) {
            job->slow_link = (struct slow_link){.group = worst, .rank = loop};
            best_score = score;
        } else if (score == best_score) {
            job->slow_link.rank = NULL;
        }
        max_ns = max_u64(max_ns, lost_ns);
    }
    job->slow_link.step_ns = max_ns;
}

/*
 * Finds how long the rank's exchanges would take in a step if no rank were late. Returns false if
 * that is unknown.
 */
static bool find_transfer_time(const struct rank_loop *loop, uint64_t *step_ns)
{
    *step_ns = 0;
    if (!loop->process || !loop->process->groups.count)
        return false;
    vector_for_each (group, &loop->process->groups) {
        if (!(*group)->is_fully_recorded)
            return false;
        *step_ns += group_total_transfer_ns(*group) / loop->steps.count;
    }
    return true;
}

void split_communication(struct rank_loop *loop)
{
    /*
     * On CPUs an exchange is ordinary work. It counts as lost only if it alone makes the loop SLOW.
     */
    bool is_cpu_exchange_lost =
        loop->waits.shared_ns
            ? has_percent(loop->waits.exchange_ns, loop->waits.shared_ns, SLOW_PERCENT)
            : has_percent(loop->totals.categories_ns[CATEGORY_COLLECTIVE], loop->totals.whole_ns,
                          SLOW_PERCENT);
    uint64_t transfer_ns;
    bool knows_transfers = find_transfer_time(loop, &transfer_ns);

    vector_for_each (step, &loop->steps) {
        uint64_t remaining_ns = step->wait_ns - step->straggler_ns;

        /*
         * The bubble is not only in sends and receives: a stage that ends early waits for the
         * others in the next collective, of any kind.
         */
        if (loop->job->is_pipeline && knows_transfers)
            step->bubble_ns =
                sub_sat(remaining_ns, max_u64(transfer_ns, loop->job->slow_link.step_ns));
        else if (loop->job->is_pipeline)
            step->bubble_ns =
                min_u64(sub_sat(remaining_ns, loop->job->slow_link.step_ns), step->message_wait_ns);
        if (step->has_gpu || is_cpu_exchange_lost)
            step->communication_ns = remaining_ns - step->bubble_ns;
        if (is_counted(loop, step)) {
            loop->waits.bubble_ns += step->bubble_ns;
            loop->waits.communication.lost_ns += step->communication_ns;
        }
    }
    loop->own.lost_ns += loop->waits.bubble_ns + loop->waits.communication.lost_ns;
}

char *describe_group(const struct group *group, size_t steps)
{
    AUTO_FREE char *name = name_group(group);
    uint64_t bytes = group->bytes / max_u64(group->samples, 1);
    AUTO_FREE char *rate =
        format_string(", at %s%s", group->is_fully_recorded ? "" : "at least ",
                      format_rate(group_bus_bytes(group), group->transfer_ns).text);
    bool shows_per_step = steps && group->calls + group->calls / MINOR_DIVISOR >= steps;

    return format_string(
        "%s: %s %s, of %s%s", name,
        format_count(shows_per_step ? (group->calls + steps / 2) / steps : group->calls).text,
        shows_per_step ? "a step" : "in all", format_size(bytes).text,
        group_bus_bytes(group) > 0 && bytes >= LATENCY_BOUND_BYTES ? rate : "");
}

char *describe_slow_link(const struct slow_link *link)
{
    AUTO_FREE char *name = link->rank ? name_rank(link->rank) : NULL;
    AUTO_FREE char *first = name_rank_process(link->group->members.items[0].process);
    AUTO_FREE char *last = name_rank_process(vector_last(&link->group->members)->process);

    if (name)
        return format_string("%s has a slow link", name);
    return format_string("a link is slow in the group that joins %s and %s", first, last);
}

static void add_slow_link_evidence(struct finding *finding, const struct slow_link *link)
{
    const struct group *group = link->group;
    AUTO_FREE char *description = describe_slow_link(link), *name = name_group(group);

    evidence_add(&finding->evidence, "%s", description);
    evidence_add(&finding->evidence, "its %s runs at %s, and %s similar group%s at %s", name,
                 format_rate(group_bus_bytes(group), group->transfer_ns).text,
                 format_count(group->similar).text, group->similar == 1 ? "" : "s",
                 format_rate(group->baseline_rate, 1).text);
    if (link->rank) {
        evidence_append(&finding->evidence, &link->rank->process->link_health);
        where_add_pid(&finding->where, link->rank->pid);
    }
    finding_add_remedy(finding, copy_string("Check that link's port, cable and switch (ibstat, "
                                            "nvidia-smi nvlink -s), or run without its host."));
}

static void add_group_evidence(struct finding *finding, const struct rank_loop *loop)
{
    const struct rank_process *process = loop->process;
    size_t shown = 0;

    for (size_t i = 0; process && i < process->groups.count && shown < SHOWN_GROUPS; i++) {
        const struct group *group = process->groups.items[i];
        AUTO_FREE char *text = describe_group(group, loop->steps.count);

        if (group->samples && group != loop->job->slow_link.group) {
            evidence_add(&finding->evidence, "%s", text);
            shown++;
        }
    }
}

static bool has_all_ranks(const struct rank_job *job)
{
    return job->ranks.count > 1 && job->ranks.count >= job->reference->rank.world_size;
}

static void add_overlap_evidence(struct finding *finding, const struct rank_loop *loop)
{
    const struct loop_totals *totals = &loop->totals;

    if (totals->gpu.collective_ns)
        evidence_add(&finding->evidence,
                     "collectives run for %s a step, %s of it with no compute "
                     "beside them",
                     format_duration(totals->gpu.collective_ns / totals->steps).text,
                     format_share(min_u64(totals->categories_ns[CATEGORY_COLLECTIVE],
                                          totals->gpu.collective_ns),
                                  totals->gpu.collective_ns)
                         .text);
    if (!has_all_ranks(loop->job))
        evidence_add(&finding->evidence, "that may include waits for ranks with no capture");
    else if (!loop->job->slow_link.group)
        evidence_add(&finding->evidence, "even the last rank to arrive spends this long");
    if (!loop->job->is_pipeline && totals->gpu.message_wait_ns > finding->lost_ns / 2)
        evidence_add(&finding->evidence, "most is in sends and receives: in a pipeline, that is "
                                         "its bubble");
}

void explain_communication(struct rank_loop *loop)
{
    struct finding *finding = &loop->waits.communication;
    bool is_bubble = loop->waits.bubble_ns > finding->lost_ns && !loop->job->slow_link.group;
    uint64_t largest_ns = is_bubble ? loop->waits.bubble_ns : finding->lost_ns;

    if (loop->job->slow_link.group)
        add_slow_link_evidence(finding, &loop->job->slow_link);
    add_overlap_evidence(finding, loop);
    add_group_evidence(finding, loop);
    if (loop->process && !loop->job->slow_link.group)
        evidence_append(&finding->evidence, &loop->process->link_health);
    if (!has_percent(loop->own.lost_ns, loop->totals.whole_ns, SLOW_PERCENT) ||
        largest_ns <= loop->own.finding.lost_ns ||
        !has_percent(largest_ns, loop->totals.whole_ns, LISTED_PERCENT))
        return;
    loop->own.verdict = max_u64(loop->own.verdict, VERDICT_SLOW);
    loop->own.finding = (struct finding){
        .cause = is_bubble ? CATEGORY_PIPELINE_BUBBLE : CATEGORY_COMMUNICATION,
        .lost_ns = largest_ns,
        .whole_ns = loop->totals.whole_ns,
    };
}
