// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings.h"

#include "analyze/advice.h"
#include "analyze/evidence.h"
#include "analyze/summary.h"

#define LEAST_STEPS_HIT 3
#define LEAST_LOST_NS MILLISECOND /* in all; less is the cost of the marks themselves */
#define HIT_FRACTION 10           /* of a typical step */
/* A stall that is rare is still worth knowing of, if it is long. */
#define RARE_LEAST_NS (500 * MILLISECOND)
#define RARE_LEAST_PERCENT 2
#define RARE_TYPICAL_STEPS 5

void finding_deinit(struct finding *finding)
{
    evidence_deinit(&finding->evidence);
    free(finding->advice);
}

bool finding_hits(const struct finding *finding, const struct step *step)
{
    const struct loop_summary *loop = finding->loop;

    return step >= loop_summary_first_counted(loop) &&
           step->parts_ns[finding->cause] > loop->totals.median_ns / HIT_FRACTION;
}

double finding_best_speedup(const struct finding *finding)
{
    uint64_t left_ns = excess(finding->whole_ns, finding->lost_ns);

    return left_ns > finding->whole_ns / 1000 ? (double)finding->whole_ns / (double)left_ns : 0;
}

static bool has_percent(uint64_t part_ns, uint64_t whole_ns, double percent)
{
    return part_ns && 100 * (double)part_ns >= percent * (double)whole_ns;
}

/* Evaluation is mostly input by its nature, so it is weighed against the training around it. */
static uint64_t time_at_stake_ns(const struct summary *summary, const struct finding *finding)
{
    uint64_t time_ns = finding->whole_ns;

    vector_for_each (other, &summary->loops)
        if (finding->loop->loop->is_evaluation && !other->loop->is_evaluation &&
            other->loop->thread == finding->loop->loop->thread)
            time_ns += other->totals.length_ns;
    return time_ns;
}

/* One bad step in a short run is chance, unless it is very bad. */
static bool weigh(const struct summary *summary, struct finding *finding, double leniency)
{
    const struct loop_summary *loop = finding->loop;
    uint64_t at_stake_ns = time_at_stake_ns(summary, finding), long_stalls_ns = 0;
    uint64_t between_ns = finding_blame(finding)->between_steps_ns;
    size_t hits = 0;

    vector_for_each (step, &loop->steps) {
        uint64_t lost_ns = finding_hits(finding, step) ? step->parts_ns[finding->cause] : 0;

        hits += lost_ns > 0;
        if (lost_ns / RARE_TYPICAL_STEPS >= loop->totals.median_ns)
            long_stalls_ns += lost_ns;
    }
    if (finding->lost_ns >= LEAST_LOST_NS &&
        has_percent(finding->lost_ns, at_stake_ns, part_words[finding->cause].percent * leniency) &&
        (hits >= min_u64(LEAST_STEPS_HIT, loop->totals.steps) || finding->lost_ns >= RARE_LEAST_NS))
        return true;
    finding->is_rare = true;
    return long_stalls_ns + between_ns >= RARE_LEAST_NS &&
           has_percent(long_stalls_ns + between_ns, at_stake_ns, RARE_LEAST_PERCENT);
}

static struct finding candidate(const struct loop_summary *loop, enum part cause)
{
    struct finding finding = {cause, loop, loop->blames[cause].lost_ns, loop->totals.length_ns};

    for (size_t part = 0; part < PARTS; part++)
        finding.whole_ns += loop->blames[part].between_steps_ns;
    return finding;
}

static void gather_for_loop(struct summary *summary, const struct loop_summary *loop)
{
    bool is_slow = false;

    for (enum part part = 0; part < PARTS; part++) {
        struct finding finding = candidate(loop, part);

        is_slow |= is_cause(part) && weigh(summary, &finding, 1) && !finding.is_rare;
    }
    /* Once a job is slow there is no fear of a false alarm, and what is next is worth knowing. */
    for (enum part part = 0; part < PARTS; part++) {
        struct finding finding = candidate(loop, part);

        if (is_cause(part) && weigh(summary, &finding, is_slow ? 0.5 : 1))
            vector_push(&summary->findings, finding);
    }
}

static int compare_most_lost_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    return COMPARE(b->lost_ns, a->lost_ns) ?: COMPARE(a->loop, b->loop) ?: COMPARE(a->cause, b->cause);
}

void findings_gather(struct summary *summary)
{
    vector_for_each (loop, &summary->loops)
        gather_for_loop(summary, loop);
    vector_sort(&summary->findings, compare_most_lost_first);
    vector_for_each (finding, &summary->findings) {
        gather_evidence(finding);
        finding->advice = advise(summary, finding);
    }
}
