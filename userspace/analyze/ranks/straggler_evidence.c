// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/ranks/straggler_evidence.h"

#include "analyze/findings/evidence.h"
#include "analyze/findings/remedies.h"
#include "analyze/ranks/stragglers.h"
#include "analyze/summary.h"

#define SECOND_CAUSE_FRACTION 5
#define SITE_FRACTION 4
#define SAME_COUNT_FRACTION 50

/* For the causes that have no findings of their own. */
static const struct {
    const char *label;
    const char *advice;
} plain_causes[LATE_CAUSES] = {
    [PART_COMPUTE] = {"more compute",
                      "Even out the work: balance the batches by size, and move what only one rank "
                      "does out of the loop. If the work is equal, its CPU is slower."},
    [PART_GPU_BUSY] = {"longer GPU kernels",
                       "Balance the batches by size. If the work is equal, that GPU is slower: "
                       "check its clocks, power and heat (nvidia-smi -q -d PERFORMANCE)."},
    [PART_UNKNOWN] = {"something that was not seen",
                      "Record that rank at --level normal, with the probes, to see why."},
    [CAUSE_BETWEEN_STEPS] = {"work between its steps",
                             "Share out what only that rank does between steps, such as "
                             "evaluation, or do it in the background."},
};

static struct cause_note *note_cause(const struct summary *summary, const struct loop_summary *loop,
                                     enum part part)
{
    const struct blame *blame = &loop->blames[part];
    struct cause_note *note = allocate(1, sizeof(*note));
    struct finding finding = {part, loop, blame->lost_ns, loop->totals.length_ns};
    struct summary alone = *summary;
    struct loop_summary stepless = *loop;

    vector_for_each (own, &summary->findings) {
        if (own->loop == loop && own->cause == part) {
            note->is_finding = true;
            note->advice = copy_string(own->advice);
        }
    }
    alone.findings.items = &finding;
    alone.findings.count = 1;
    note->advice = note->advice ?: advise(&alone, &finding);
    /* The steps to tell of are those of the rank that waits. */
    stepless.steps.count = 0;
    finding.loop = &stepless;
    gather_evidence(&finding);
    note->evidence = finding.evidence;
    note->between_steps_ns = blame->between_steps_ns;
    note->is_of_input = blame->input_ns > blame->lost_ns / 2;
    return note;
}

void note_causes(struct rank_loop *member, const struct summary *summary,
                 const struct loop_summary *loop, struct string_pool *strings)
{
    struct site sites[MAX_SITES];
    size_t count = find_sites(&loop->blames[PART_COMPUTE].views[BY_PYTHON_STACK], false, sites);

    for (enum part part = 0; part < PARTS; part++)
        if (is_cause(part) && part != PART_STRAGGLER && loop->blames[part].lost_ns)
            member->notes[part] = note_cause(summary, loop, part);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *place = describe_frame(sites[i].frame);

        member->sites[i] =
            (struct compute_site){intern(strings, sites[i].frame->function), intern(strings, place),
                                  sites[i].time_ns / loop->totals.steps};
    }
}

const char *late_cause_key(unsigned cause)
{
    return cause == CAUSE_BETWEEN_STEPS ? "between_steps"
           : cause == PART_GPU_BUSY     ? "gpu_compute"
                                        : part_words[cause].key;
}

static const struct cause_note *note_of(const struct delay *delay)
{
    return delay->cause < PARTS ? delay->straggler->notes[delay->cause] : NULL;
}

static const char *whereabouts(const struct delay *delay)
{
    const struct cause_note *note = note_of(delay);

    return note && note->is_of_input ? ", in its loader" : "";
}

char *describe_lateness(const struct delay *delay)
{
    return format_string("%s%s", plain_causes[delay->cause].label ?: part_words[delay->cause].label,
                         whereabouts(delay));
}

bool are_late_in_turn(const struct rank_loop *loop)
{
    const struct delay *chief = loop->chief_delay;

    return chief->lost_ns < delay_by_cause(loop, chief->cause).lost_ns / 3 * 2 ||
           delay_by_cause(chief->straggler, chief->cause).lost_ns > chief->lost_ns / 3;
}

static void say_who(struct rank_loop *loop)
{
    const struct delay *chief = loop->chief_delay;
    struct delay all = delay_by_cause(loop, chief->cause);
    AUTO_FREE char *name = name_rank(chief->straggler);
    AUTO_FREE char *pid =
        chief->straggler->has_rank ? format_string(" (pid %u)", chief->straggler->pid) : NULL;
    size_t steps = chief->steps_hit ?: loop->shared_steps;
    struct evidence *evidence = &loop->straggler.evidence;

    evidence_add(evidence, "%s%s is late by %s in %s of %s steps", name, pid ?: "",
                 format_duration(chief->lost_ns / steps).text, format_count(steps).text,
                 format_count(loop->shared_steps).text);
    if (are_late_in_turn(loop))
        evidence_add(evidence, "the ranks take turns at being late like that");
    evidence_add(evidence, "cause: %s%s, for %s of the wait", late_cause_key(chief->cause),
                 whereabouts(chief), format_share(all.lost_ns, loop->waited_ns).text);
}

static void say_sites(struct rank_loop *loop, const struct rank_loop *straggler)
{
    for (const struct compute_site *site = straggler->sites;
         site < straggler->sites + MAX_SITES && site->place; site++) {
        uint64_t extra_ns = site->step_ns;

        for (size_t i = 0; i < MAX_SITES; i++)
            if (loop->sites[i].function == site->function)
                extra_ns = excess(extra_ns, loop->sites[i].step_ns);
        if (extra_ns > loop->chief_delay->lost_ns / loop->shared_steps / SITE_FRACTION)
            evidence_add(&loop->straggler.evidence, "%s, %s a step more than here", site->place,
                         format_duration(extra_ns).text);
    }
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

    evidence_add(&loop->straggler.evidence, "its kernels take %s a step, and those here %s",
                 format_duration(theirs.time_ns).text, format_duration(ours.time_ns).text);
    if (theirs.count > ours.count + ours.count / SAME_COUNT_FRACTION)
        evidence_add(&loop->straggler.evidence, "it launches more of them: %s against %s",
                     format_count(theirs.count).text, format_count(ours.count).text);
    else
        evidence_add(&loop->straggler.evidence, "it launches no more of them");
}

static void say_second_cause(struct rank_loop *loop)
{
    struct delay second = {0};

    for (unsigned cause = 0; cause < LATE_CAUSES; cause++) {
        struct delay sum = delay_by_cause(loop, cause);

        if (cause != loop->chief_delay->cause && sum.lost_ns > second.lost_ns)
            second = sum;
    }
    if (second.lost_ns <= loop->waited_ns / SECOND_CAUSE_FRACTION)
        return;
    AUTO_FREE char *name = name_rank(second.straggler);

    evidence_add(&loop->straggler.evidence, "then %s%s, for %s: most of all on %s",
                 late_cause_key(second.cause), whereabouts(&second),
                 format_share(second.lost_ns, loop->waited_ns).text, name);
}

void explain_straggler(struct rank_loop *loop)
{
    const struct delay *chief = loop->chief_delay;
    const struct cause_note *note = note_of(chief);
    bool is_in_turn = are_late_in_turn(loop);
    AUTO_FREE char *name = name_rank(chief->straggler);

    say_who(loop);
    for (size_t i = 0; note && i < note->evidence.lines.count; i++)
        evidence_add(&loop->straggler.evidence, "%s", note->evidence.lines.items[i]);
    if (chief->cause == PART_COMPUTE)
        say_sites(loop, chief->straggler);
    if (chief->cause == PART_GPU_BUSY)
        say_kernels(loop, chief->straggler);
    say_second_cause(loop);
    loop->straggler.advice = format_string(
        "For %s: %s%s", is_in_turn ? "every rank" : name,
        note ? note->advice : plain_causes[chief->cause].advice ?: plain_causes[PART_UNKNOWN].advice,
        is_in_turn && chief->cause == PART_GC
            ? " Or call gc.disable(), and have all ranks collect in the same step."
            : "");
}
