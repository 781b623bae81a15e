// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/ranks/straggler_evidence.h"

#include "analyze/ranks/stragglers.h"
#include "base/text.h"

/* For the causes that have no findings of their own. */
static const struct {
    const char *label;
    const char *advice;
} plain_causes[CATEGORY_COUNT] = {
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

static const char *whereabouts(const struct delay *delay)
{
    const struct cause_diagnosis *note = diagnosis_of(delay);

    return note && note->is_of_input ? ", in its loader" : "";
}

char *describe_lateness(const struct delay *delay)
{
    return format_string("%s%s",
                         plain_causes[delay->cause].label ?: category_info[delay->cause].label,
                         whereabouts(delay));
}

bool is_lateness_shared(const struct rank_loop *loop)
{
    const struct delay *chief = loop->waits.main_delay;

    return chief->lost_ns < delay_by_cause(loop, chief->cause).lost_ns / 3 * 2 ||
           delay_by_cause(chief->straggler, chief->cause).lost_ns > chief->lost_ns / 3;
}

static void say_who(struct rank_loop *loop)
{
    const struct delay *chief = loop->waits.main_delay;
    struct delay all = delay_by_cause(loop, chief->cause);
    AUTO_FREE char *name = name_rank(chief->straggler);
    AUTO_FREE char *pid =
        chief->straggler->has_rank ? format_string(" (pid %u)", chief->straggler->pid) : NULL;
    size_t steps = chief->steps_hit ?: loop->waits.shared_steps;
    struct evidence *evidence = &loop->waits.straggler.evidence;

    evidence_add(evidence, "%s%s is late by %s in %s of %s steps", name, pid ?: "",
                 format_duration(chief->lost_ns / steps).text, format_count(steps).text,
                 format_count(loop->waits.shared_steps).text);
    if (is_lateness_shared(loop))
        evidence_add(evidence, "the ranks take turns at being late like that");
    evidence_add(evidence, "cause: %s%s, for %s of the wait", late_cause_key(chief->cause),
                 whereabouts(chief), format_share(all.lost_ns, loop->waits.waited_ns).text);
}

static void say_extra_code(struct rank_loop *loop, const struct rank_loop *straggler)
{
    CLEANUP(extra_code_deinit) struct extra_code extra = {0};

    extra_code_find(&extra, &straggler->diagnosis.compute, &loop->diagnosis.compute);
    if (!extra.step_ns) {
        if (straggler->diagnosis.compute.samples && loop->diagnosis.compute.samples)
            evidence_add(&loop->waits.straggler.evidence,
                         "it runs the same code as here, for longer");
        return;
    }
    AUTO_FREE char *place = describe_extra_code(&extra);

    evidence_add(&loop->waits.straggler.evidence, "%s, %s a step more than here", place,
                 format_duration(extra.step_ns).text);
    where_set_frame(&loop->waits.straggler.where, &extra.call);
}

struct kernel_work {
    uint64_t count;
    uint64_t time_ns;
};

/* In a mean step. */
static struct kernel_work kernel_work_of(const struct rank_loop *loop)
{
    struct kernel_work work = {0};

    vector_for_each (step, &loop->steps) {
        work.count += is_counted(loop, step) ? step->kernels : 0;
        work.time_ns += is_counted(loop, step) ? step->kernel_us * MICROSECOND : 0;
    }
    return (struct kernel_work){work.count / loop->totals.steps, work.time_ns / loop->totals.steps};
}

static void say_kernels(struct rank_loop *loop, const struct rank_loop *straggler)
{
    struct kernel_work ours = kernel_work_of(loop), theirs = kernel_work_of(straggler);

    evidence_add(&loop->waits.straggler.evidence, "its kernels take %s a step, and those here %s",
                 format_duration(theirs.time_ns).text, format_duration(ours.time_ns).text);
    if (theirs.count > ours.count + ours.count * LISTED_PERCENT / 100)
        evidence_add(&loop->waits.straggler.evidence, "it launches more of them: %s against %s",
                     format_count(theirs.count).text, format_count(ours.count).text);
    else
        evidence_add(&loop->waits.straggler.evidence, "it launches no more of them");
    if (straggler->diagnosis.gpu_clock_mhz && loop->diagnosis.gpu_clock_mhz)
        evidence_add(&loop->waits.straggler.evidence, "its GPU runs at %s MHz, and this one at %s",
                     format_count(straggler->diagnosis.gpu_clock_mhz).text,
                     format_count(loop->diagnosis.gpu_clock_mhz).text);
}

static void say_second_cause(struct rank_loop *loop)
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
                 late_cause_key(second.cause), whereabouts(&second),
                 format_share(second.lost_ns, loop->waits.waited_ns).text, name);
}

/* How a search from the waiter reached a rank: it was last in this group of that one's. */
struct hop {
    const struct rank_process *from;
    const struct group *group;
};

static void say_path(struct rank_loop *loop, const struct group_set *groups)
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
        AUTO_FREE char *leg = format_string("%s in %s", rank, group);

        text_append(&path, ", then ", leg);
    }
    if (path)
        evidence_add(&loop->waits.straggler.evidence, "it holds up %s", path);
}

void explain_straggler(struct rank_loop *loop, const struct group_set *groups)
{
    const struct delay *chief = loop->waits.main_delay;
    const struct cause_diagnosis *note = diagnosis_of(chief);
    bool is_shared = is_lateness_shared(loop);
    AUTO_FREE char *name = name_rank(chief->straggler);

    say_who(loop);
    if (note)
        loop->waits.straggler.where = where_copy(&note->finding.where);
    where_add_pid(&loop->waits.straggler.where, chief->straggler->pid);
    if (note)
        evidence_append(&loop->waits.straggler.evidence, &note->finding.evidence);
    else if (chief->cause == CATEGORY_GPU_BUSY || chief->cause == CATEGORY_GPU_THROTTLED)
        evidence_append(&loop->waits.straggler.evidence, &chief->straggler->diagnosis.gpu_health);
    if (chief->cause == CATEGORY_COMPUTE)
        say_extra_code(loop, chief->straggler);
    if (chief->cause == CATEGORY_GPU_BUSY || chief->cause == CATEGORY_GPU_THROTTLED)
        say_kernels(loop, chief->straggler);
    say_path(loop, groups);
    say_second_cause(loop);
    const char *advice = plain_causes[chief->cause].advice ?: plain_causes[CATEGORY_UNKNOWN].advice;

    finding_add_remedy(&loop->waits.straggler,
                       format_string("For %s: %s", is_shared ? "every rank" : name,
                                     note ? note->finding.advice : advice));
    if (is_shared && chief->cause == CATEGORY_GC)
        finding_add_remedy(
            &loop->waits.straggler,
            copy_string("Call gc.disable(), and have all ranks collect in the same step."));
}
