// SPDX-License-Identifier: BSD-2-Clause
/* The causes that matter in a run, each with its evidence and what to do about it. */
#pragma once

#include "analyze/loop_summary.h"

/* Lines of text, within a limit on their length. */
struct evidence {
    VECTOR(char *) lines;
};

/* Adds the line if there is room. */
PRINTF_LIKE(2, 3) void evidence_add(struct evidence *evidence, const char *format, ...);
void evidence_deinit(struct evidence *evidence);

struct finding {
    enum part cause;
    const struct loop_summary *loop;
    uint64_t lost_ns;
    uint64_t whole_ns; /* the loop's steps, and the stalls between them */
    bool is_rare;      /* a finding by the length of its stalls, and not by their share */
    struct evidence evidence;
    char *advice;
};

/* What a cause took from a loop, for weighing. Fill in the first three, then add each step. */
struct toll {
    uint64_t lost_ns;
    uint64_t at_stake_ns;
    size_t steps;
    size_t hits;
    uint64_t long_stalls_ns;
};

void toll_add(struct toll *toll, uint64_t lost_ns, uint64_t typical_step_ns);
bool toll_is_steady(const struct toll *toll, double percent);
bool toll_is_rare(const struct toll *toll);

bool is_hit(uint64_t lost_ns, uint64_t typical_step_ns);
bool has_percent(uint64_t part_ns, uint64_t whole_ns, double percent);

struct summary;

/* Fills in summary->findings, the most time lost first. */
void findings_gather(struct summary *summary);
/* Takes one that is complete, and keeps the order. */
void findings_add(struct summary *summary, struct finding finding);
void finding_deinit(struct finding *finding);

static inline const struct blame *finding_blame(const struct finding *finding)
{
    return &finding->loop->blames[finding->cause];
}

/* Whether the cause took enough of this step to be worth looking for there. */
bool finding_hits(const struct finding *finding, const struct step *step);

/* How many times as fast the loop would be without it; 0 if nothing would be left. */
double finding_best_speedup(const struct finding *finding);
