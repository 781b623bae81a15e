// SPDX-License-Identifier: BSD-2-Clause
/* A finding: one cause of lost time in a loop, with its evidence and remedies. */
#pragma once

#include "analyze/core/gain.h"
#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"

struct remedy {
    char *change;
    /*
     * `change` is a setting, such as "num_workers=6". Otherwise it is a sentence, and `gain` is
     * that of removing the whole cause.
     */
    bool is_setting;
    struct gain gain;
    const char *assumption; /* what the gain rests on, if that may well be false; or NULL */
};

typedef VECTOR(struct remedy) remedy_list;

/* Inserts a shallow copy after all the remedies that gain at least as much. */
void insert_by_gain(remedy_list *remedies, struct remedy remedy);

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
    remedy_list remedies; /* the best first; empty if none would gain anything */
    char *advice;         /* the remedies as one string, or why there is none */
    double best_speedup;  /* no remedy gains more; 0 if there is no bound */
};

typedef VECTOR(struct finding) finding_list;

void finding_deinit(struct finding *finding);
void finding_list_deinit(finding_list *findings);

/* Returns a copy that owns its strings. */
struct finding finding_copy(const struct finding *finding);

/* Each takes ownership of the change. The first adds a sentence whose gain is unknown. */
void finding_add_remedy(struct finding *finding, char *change);
void finding_push_remedy(struct finding *finding, struct remedy remedy);
void finding_clear_remedies(struct finding *finding);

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
