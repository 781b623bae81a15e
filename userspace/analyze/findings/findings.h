// SPDX-License-Identifier: BSD-2-Clause
/* Each loop's verdict, and the causes behind it with their evidence and remedies. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"

struct finding {
    enum category cause;
    const struct loop_summary *loop;
    const struct cause_totals *totals;
    uint64_t lost_ns;
    uint64_t whole_ns;   /* the loop's steps, and the gaps between them */
    uint64_t spill_ns;   /* a step with no more than this has only a neighbour's samples */
    bool is_rare;        /* a finding by the length of its stalls, and not by the total */
    bool is_first_batch; /* of the first step alone, which otherwise never counts */
    bool is_guess;       /* it rests on a function's name */
    struct evidence evidence;
    struct where where;
    VECTOR(char *) remedies; /* the best first */
    char *advice;            /* the same as one text */
};

typedef VECTOR(struct finding) finding_list;

void finding_deinit(struct finding *finding);
void finding_list_deinit(finding_list *findings);

/* With its own copies of the strings. */
struct finding finding_copy(const struct finding *finding);

/* Takes the string. */
void finding_add_remedy(struct finding *finding, char *remedy);

/* Only its tracebacks can be seen. With its checks, it has cost 1.5 to 4 times as much. */
bool detects_anomalies(const struct loop_summary *loop);

bool finding_hits(const struct finding *finding, const struct step *step);

/* How many times as fast a loop would be with that much gone; 0 if nothing would be left. */
double speedup_without(uint64_t lost_ns, uint64_t whole_ns);

static inline double finding_best_speedup(const struct finding *finding)
{
    return speedup_without(finding->lost_ns, finding->whole_ns);
}
