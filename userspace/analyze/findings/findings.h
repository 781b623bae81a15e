// SPDX-License-Identifier: BSD-2-Clause
/* A finding: one cause of lost time in a loop, with its evidence and remedies. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"

struct finding {
    enum category cause;
    const struct loop_summary *loop;
    const struct cause_totals *totals; /* the breakdown of lost_ns; owned by the loop */
    uint64_t lost_ns;
    uint64_t whole_ns;   /* the loop's steps, and the gaps between them */
    uint64_t spill_ns;   /* this much of a step's loss may belong to a neighbouring step */
    bool is_rare;        /* the cause is reported for its long stalls, not for its total */
    bool is_first_batch; /* the finding covers only the warm-up, which is otherwise not counted */
    bool is_guess;       /* the cause was guessed from a function's name */
    struct evidence evidence;
    struct where where;
    VECTOR(char *) remedies; /* the best first */
    char *advice;            /* the remedies, joined into one string */
};

typedef VECTOR(struct finding) finding_list;

void finding_deinit(struct finding *finding);
void finding_list_deinit(finding_list *findings);

/* Returns a copy that owns its strings. */
struct finding finding_copy(const struct finding *finding);

/* Takes ownership of `remedy`. */
void finding_add_remedy(struct finding *finding, char *remedy);

/*
 * Whether the loop runs under PyTorch's detect_anomaly. Of that mode's cost, only the time spent
 * recording tracebacks can be measured. In tests, the full cost, including the mode's checks, was
 * 1.5 to 4 times that time.
 */
bool detects_anomalies(const struct loop_summary *loop);

/*
 * Whether the step lost a significant amount of time to the finding's cause. For a finding with
 * is_first_batch, whether it is a warm-up step.
 */
bool finding_affects_step(const struct finding *finding, const struct step *step);

/* The speed-up from removing `lost_ns` from `whole_ns`; 0 if almost nothing would be left. */
double speedup_without(uint64_t lost_ns, uint64_t whole_ns);

static inline double finding_best_speedup(const struct finding *finding)
{
    return speedup_without(finding->lost_ns, finding->whole_ns);
}
