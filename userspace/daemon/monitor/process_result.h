// SPDX-License-Identifier: BSD-2-Clause
/* What a detailed capture found in one training process. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "policy/step_baseline.h"

/* The times of some steps, and how much of that time each finding's cause took. */
struct stall_profile {
    struct step_window steps;
    uint64_t lost_ns[CATEGORY_COUNT];
};

struct process_result {
    uint32_t pid;
    enum verdict_kind verdict; /* of the steps alone, so never VERDICT_HANG */
    double lost_share;         /* of the training loop's time, from 0 to 1 */
    uint64_t first_step_ns; /* the start of the first step that the verdict counts, after its gap */
    struct stall_profile whole;  /* all the steps that the verdict counts */
    struct stall_profile latest; /* only the last few seconds, in case the job has changed */
    uint64_t gpu_observed_ns;    /* the step time for which GPU work was recorded */
    uint64_t gpu_idle_ns;
    bool is_hung;
    enum category hang_cause;
};

struct summary;

/* The result has only its pid if the process has neither steps nor a hang. */
struct process_result process_result_of(const struct summary *summary, uint32_t pid);

/*
 * Returns a new string for the log: the run's first hang, or else its first finding and that loop's
 * verdict. With `hides_evidence`, it names none of the job's files, peers, functions or threads.
 */
char *summary_headline(const struct summary *summary, bool hides_evidence);
