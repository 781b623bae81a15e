// SPDX-License-Identifier: BSD-2-Clause
/* Writes the evidence and remedies of a straggler finding. */
#include "analyze/ranks/straggler_evidence.h"

#include "analyze/ranks/stragglers.h"
#include "base/text.h"

/* Labels and advice for the categories that have no finding of their own to take them from. */
static const struct {
    const char *label;
    const char *advice;
} fallback_texts[CATEGORY_COUNT] = {
    [CATEGORY_COMPUTE] =
        {"more compute",
         "Even out the work: balance the batches by size, and move what only one rank "
         "does out of the loop. If the work is equal, its CPU is slower."},
    [CATEGORY_GPU_BUSY] = {"longer GPU kernels",
                           "Balance the batches by size. If the work is equal, that GPU is slower: "
                           "check its clocks, power and heat (nvidia-smi -q -d PERFORMANCE)."},
    [CATEGORY_GPU_THROTTLED] = {"a throttled GPU",
                                "Have that GPU's cooling, power supply and power limit checked "
                                "(nvidia-smi -q -d PERFORMANCE), or use another."},
    [CATEGORY_UNKNOWN] = {"something that was not seen",
                          "Record that rank at --level normal, with the probes, to see why."},
};

const char *late_cause_key(enum category cause)
{
    return cause == CATEGORY_GPU_BUSY ? "gpu_compute" : category_info[cause].key;
}

static const struct cause_diagnosis *diagnosis_of(const struct delay *delay)
{
    return delay->straggler->diagnosis.causes[delay->cause];
}

static const char *loader_suffix(const struct delay *delay)
{
    const struct cause_diagnosis *diagnosis = diagnosis_of(delay);

    return diagnosis && diagnosis->is_of_input ? ", in its loader" : "";
}

char *describe_lateness(const struct delay *delay)
{
    return format_string("%s%s",
                         fallback_texts[delay->cause].label ?: category_info[delay->cause].label,
                         loader_suffix(delay));
}

bool is_lateness_shared(const struct rank_loop *loop)
{
    const struct delay *main_delay = loop->waits.main_delay;

    return main_delay->lost_ns < delay_by_cause(loop, main_delay->cause).lost_ns / 3 * 2 ||
           delay_by_cause(main_delay->straggler, main_delay->cause).lost_ns >
               main_delay->lost_ns / 3;
}

static void add_rank_evidence(struct rank_loop *loop)
{
    const struct delay *main_delay = loop->waits.main_delay;
    struct delay all = delay_by_cause(loop, main_delay->cause);
    AUTO_FREE char *name = name_rank(main_delay->straggler);
    AUTO_FREE char *pid = main_delay->straggler->has_rank
                              ? format_string(" (pid %u)", main_delay->straggler->pid)
                              : NULL;
    size_t steps = main_delay->steps_hit ?: loop->waits.shared_steps;
    struct evidence *evidence = &loop->waits.straggler.evidence;

    evidence_add(evidence, "%s%s is late by %s in %s of %s steps", name, pid ?: "",
                 format_duration(main_delay->lost_ns / steps).text, format_count(steps).text,
                 format_count(loop->waits.shared_steps).text);
    if (is_lateness_shared(loop))
        evidence_add(evidence, "the ranks take turns being late for this cause");
    evidence_add(evidence, "cause: %s%s, for %s of the wait", late_cause_key(main_delay->cause),
                 loader_suffix(main_delay), format_share(all.lost_ns, loop->waits.waited_ns).text);
}

static void add_code_evidence(struct rank_loop *loop, const struct rank_loop *straggler)
{
    CLEANUP(extra_code_deinit) struct extra_code extra = {0};

    extra_code_find(&extra, &straggler->diagnosis.compute, &loop->diagnosis.compute);
    if (!extra.step_ns) {
        if (straggler->diagnosis.compute.samples && loop->diagnosis.compute.samples)
            evidence_add(&loop->waits.straggler.evidence,
                         "it runs the same code as this rank, for longer");
        return;
    }
    AUTO_FREE char *location = describe_extra_code(&extra);

    evidence_add(&loop->waits.straggler.evidence, "%s, %s a step more than here", location,
                 format_duration(extra.step_ns).text);
    where_set_frame(&loop->waits.straggler.where, &extra.call);
}

struct kernel_work {
    uint64_t count;
    uint64_t time_ns;
};

/* The kernels of a mean step. */
static struct kernel_work kernel_work_of(const struct rank_loop *loop)
{
    struct kernel_work work = {0};

    vector_for_each (step, &loop->steps) {
        if (!is_counted(loop, step))
            continue;
        work.count += step->kernels;
        work.time_ns += step->kernel_us * MICROSECOND;
    }
    return (struct kernel_work){.count = work.count / loop->totals.steps,
                                .time_ns = work.time_ns / loop->totals.steps};
}

static void add_kernel_evidence(struct rank_loop *loop, const struct rank_loop *straggler)
{
    struct kernel_work waiter_work = kernel_work_of(loop),
                       straggler_work = kernel_work_of(straggler);

    evidence_add(&loop->waits.straggler.evidence, "its kernels take %s a step, and this rank's %s",
                 format_duration(straggler_work.time_ns).text,
                 format_duration(waiter_work.time_ns).text);
    if (straggler_work.count > waiter_work.count + waiter_work.count * LISTED_PERCENT / 100)
        evidence_add(&loop->waits.straggler.evidence, "it launches more of them: %s against %s",
                     format_count(straggler_work.count).text, format_count(waiter_work.count).text);
    else
        evidence_add(&loop->waits.straggler.evidence, "it launches no more of them");
    if (straggler->diagnosis.gpu_clock_mhz && loop->diagnosis.gpu_clock_mhz)
        evidence_add(&loop->waits.straggler.evidence,
                     "its GPU runs at %s MHz, and this rank's at %s",
                     format_count(straggler->diagnosis.gpu_clock_mhz).text,
                     format_count(loop->diagnosis.gpu_clock_mhz).text);
}

static void add_second_cause_evidence(struct rank_loop *loop)
{
    struct delay second = {0};

    for (enum category cause = 0; cause < CATEGORY_COUNT; cause++) {
        struct delay sum = delay_by_cause(loop, cause);

        if (cause != loop->waits.main_delay->cause && sum.lost_ns > second.lost_ns)
            second = sum;
    }
    if (second.lost_ns <= 2 * loop->waits.waited_ns / MINOR_DIVISOR)
        return;
    AUTO_FREE char *name = name_rank(second.straggler);

    evidence_add(&loop->waits.straggler.evidence, "then %s%s, for %s: most of all on %s",
                 late_cause_key(second.cause), loader_suffix(&second),
                 format_share(second.lost_ns, loop->waits.waited_ns).text, name);
}

/* How the search reached a rank: that rank arrives last in `group`, where `from` waits for it. */
struct hop {
    const struct rank_process *from;
    const struct group *group;
};

/* Shows how the delay reaches this rank, by a breadth-first search from it to the straggler. */
static void add_path_evidence(struct rank_loop *loop, const struct group_set *groups)
{
    const struct rank_process *origin = loop->waits.main_delay->straggler->process;
    AUTO_FREE struct hop *hops = allocate(groups->processes.count, sizeof(*hops));
    VECTOR(const struct rank_process *) queue = {0};
    AUTO_FREE char *path = NULL;

    if (!origin || !loop->process)
        return;
    vector_push(&queue, loop->process);
    for (size_t i = 0; i < queue.count && !hops[origin->index].from; i++) {
        vector_for_each (group, &queue.items[i]->groups) {
            const struct rank_process *late = (*group)->latest ? (*group)->latest->process : NULL;

            if (!late || late == loop->process || hops[late->index].from)
                continue;
            hops[late->index] = (struct hop){.from = queue.items[i], .group = *group};
            vector_push(&queue, late);
        }
    }
    vector_deinit(&queue);
    for (const struct hop *hop = &hops[origin->index]; hop->from; hop = &hops[hop->from->index]) {
        AUTO_FREE char *group = name_group(hop->group);
        AUTO_FREE char *rank =
            format_rank(hop->from->has_rank, hop->from->rank, hop->from->pid, NULL);
        AUTO_FREE char *hop_text = format_string("%s in %s", rank, group);

        text_append(&path, ", then ", hop_text);
    }
    if (path)
        evidence_add(&loop->waits.straggler.evidence, "it holds up %s", path);
}

void explain_straggler(struct rank_loop *loop, const struct group_set *groups)
{
    const struct delay *main_delay = loop->waits.main_delay;
    const struct cause_diagnosis *diagnosis = diagnosis_of(main_delay);
    bool is_shared = is_lateness_shared(loop);
    AUTO_FREE char *name = name_rank(main_delay->straggler);

    add_rank_evidence(loop);
    if (diagnosis)
        loop->waits.straggler.where = where_copy(&diagnosis->finding.where);
    where_add_pid(&loop->waits.straggler.where, main_delay->straggler->pid);
    if (diagnosis)
        evidence_append(&loop->waits.straggler.evidence, &diagnosis->finding.evidence);
    else if (main_delay->cause == CATEGORY_GPU_BUSY || main_delay->cause == CATEGORY_GPU_THROTTLED)
        evidence_append(&loop->waits.straggler.evidence,
                        &main_delay->straggler->diagnosis.gpu_health);
    if (main_delay->cause == CATEGORY_COMPUTE)
        add_code_evidence(loop, main_delay->straggler);
    if (main_delay->cause == CATEGORY_GPU_BUSY || main_delay->cause == CATEGORY_GPU_THROTTLED)
        add_kernel_evidence(loop, main_delay->straggler);
    add_path_evidence(loop, groups);
    add_second_cause_evidence(loop);
    const char *advice =
        fallback_texts[main_delay->cause].advice ?: fallback_texts[CATEGORY_UNKNOWN].advice;

    finding_add_remedy(&loop->waits.straggler,
                       format_string("For %s: %s", is_shared ? "every rank" : name,
                                     diagnosis ? diagnosis->finding.advice : advice));
    if (is_shared && main_delay->cause == CATEGORY_GC)
        finding_add_remedy(
            &loop->waits.straggler,
            copy_string("Call gc.disable(), and have all ranks collect in the same step."));
}
