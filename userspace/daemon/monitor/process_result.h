// SPDX-License-Identifier: BSD-2-Clause
/* What a detailed capture found in one training process. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "policy/step_baseline.h"

/* The total time of some steps, and how much of it was lost to the cause of each finding. */
struct stall_profile {
    struct step_window steps;
    uint64_t lost_ns[CATEGORY_COUNT];
};

struct process_result {
    uint32_t pid;
    enum verdict_kind verdict; /* judges only the steps, so is never VERDICT_HANG */
    double lost_share;         /* the lost part of the training loop's time, 0 to 1 */
    /* When the first step that the verdict counts began, not including the gap before it. */
    uint64_t first_step_ns;
    struct stall_profile whole; /* all the steps that the verdict counts */
    /* Only the last few seconds, in case the job's behaviour has changed. */
    struct stall_profile latest;
    uint64_t gpu_observed_ns; /* the step time for which GPU work was recorded */
    uint64_t gpu_idle_ns;
    bool is_hung;
    enum category hang_cause;
};

struct summary;

/* If the process has neither steps nor a hang, only the result's `pid` is set. */
struct process_result process_result_of(const struct summary *summary, uint32_t pid);

/*
 * Returns a new string for the log: the run's first hang, or else its first finding, with the
 * verdict of the finding's loop. With `hides_evidence`, the string names none of the job's files,
 * peers, functions or threads.
 */
char *summary_headline(const struct summary *summary, bool hides_evidence);
