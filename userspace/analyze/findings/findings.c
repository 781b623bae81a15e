// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/findings.h"

#include "analyze/findings/evidence.h"
#include "analyze/findings/remedies.h"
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

bool is_hit(uint64_t lost_ns, uint64_t typical_step_ns)
{
    return lost_ns > typical_step_ns / HIT_FRACTION;
}

bool finding_hits(const struct finding *finding, const struct step *step)
{
    const struct loop_summary *loop = finding->loop;

    return step >= loop_summary_first_counted(loop) &&
           is_hit(step->parts_ns[finding->cause], loop->totals.median_ns);
}

double finding_best_speedup(const struct finding *finding)
{
    uint64_t left_ns = excess(finding->whole_ns, finding->lost_ns);

    return left_ns > finding->whole_ns / 1000 ? (double)finding->whole_ns / (double)left_ns : 0;
}

bool has_percent(uint64_t part_ns, uint64_t whole_ns, double percent)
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

void toll_add(struct toll *toll, uint64_t lost_ns, uint64_t typical_step_ns)
{
    toll->hits += is_hit(lost_ns, typical_step_ns);
    if (lost_ns / RARE_TYPICAL_STEPS >= typical_step_ns)
        toll->long_stalls_ns += lost_ns;
}

/* One bad step in a short run is chance, unless it is very bad. */
bool toll_is_steady(const struct toll *toll, double percent)
{
    return toll->lost_ns >= LEAST_LOST_NS &&
           has_percent(toll->lost_ns, toll->at_stake_ns, percent) &&
           (toll->hits >= min_u64(LEAST_STEPS_HIT, toll->steps) || toll->lost_ns >= RARE_LEAST_NS);
}

bool toll_is_rare(const struct toll *toll)
{
    return toll->long_stalls_ns >= RARE_LEAST_NS &&
           has_percent(toll->long_stalls_ns, toll->at_stake_ns, RARE_LEAST_PERCENT);
}

static bool weigh(const struct summary *summary, struct finding *finding, double leniency)
{
    const struct loop_summary *loop = finding->loop;
    struct toll toll = {finding->lost_ns, time_at_stake_ns(summary, finding), loop->totals.steps,
                        .long_stalls_ns = finding_blame(finding)->between_steps_ns};

    vector_for_each (step, &loop->steps)
        if (step >= loop_summary_first_counted(loop))
            toll_add(&toll, step->parts_ns[finding->cause], loop->totals.median_ns);
    finding->is_rare = !toll_is_steady(&toll, part_words[finding->cause].percent * leniency);
    return !finding->is_rare || toll_is_rare(&toll);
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

void findings_add(struct summary *summary, struct finding finding)
{
    vector_push(&summary->findings, finding);
    vector_sort(&summary->findings, compare_most_lost_first);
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
