// SPDX-License-Identifier: BSD-2-Clause
/* What a closer look found in one training process. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "policy/step_baseline.h"

/* How some steps looked, and what each cause among the findings took from them. */
struct stall_profile {
    struct step_window steps;
    uint64_t lost_ns[CATEGORY_COUNT];
};

struct process_result {
    uint32_t pid;
    enum verdict_kind word; /* on its steps, so never a hang */
    double lost_share;
    uint64_t first_step_ns; /* when the first that counts began, after its gap */
    struct stall_profile whole;
    struct stall_profile latest; /* its last seconds, which may be unlike the first */
    uint64_t gpu_observed_ns;
    uint64_t gpu_idle_ns;
    bool is_hung;
    enum category hang_cause;
};

struct summary;

/* Leaves it empty if the process has neither steps nor a hang. */
struct process_result process_result_of(const struct summary *summary, uint32_t pid);

/*
 * The run's first finding and its loop's verdict, in a line for the log. A new string. Without the
 * evidence it has no file, peer, function or thread of the job's.
 */
char *summary_headline(const struct summary *summary, bool hides_evidence);
