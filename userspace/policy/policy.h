// SPDX-License-Identifier: BSD-2-Clause
/* When the daemon looks closer at a job, and when it has cost too much to. docs/reference/daemon.md
 * has the rules. */
#pragma once

#include "policy/step_baseline.h"

struct policy_settings {
    uint64_t capture_ns;
    uint64_t max_capture_bytes; /* at most */
    uint64_t period_ns;         /* 0: no schedule */
    uint64_t first_steps;
    double slow_factor;
    uint64_t hang_ns;
    uint64_t cooldown_ns;
    double budget; /* a share of the host's CPUs */
};

struct policy_settings policy_default_settings(void);

/* Why a detailed capture is made, in rising order of urgency. */
enum capture_reason {
    REASON_SCHEDULE,
    REASON_NEW_JOB,
    REASON_SLOW_STEP,
    REASON_HANG,
    CAPTURE_REASONS,
};

static inline const char *capture_reason_name(enum capture_reason reason)
{
    static const char *const names[CAPTURE_REASONS] = {"schedule", "new_job", "slow_step", "hang"};

    return names[reason];
}

enum backoff_level {
    BACKOFF_NONE,
    BACKOFF_URGENT_ONLY, /* no looks on the schedule or at new jobs */
    BACKOFF_NO_CAPTURES,
    BACKOFF_MONITOR_PAUSED,
};

/* A bucket that fills at the budget's rate, and from which the daemon's CPU time is taken. */
struct budget {
    uint64_t reviewed_ns;
    uint64_t spent_ns;
    double debt_ns; /* 0 when it is full */
    enum backoff_level backoff;
};

/* `cpus` is the budget. What was spent before the first review is free. */
void budget_update(struct budget *budget, double cpus, uint64_t now_ns, uint64_t spent_ns);
bool budget_allows(const struct budget *budget, enum capture_reason reason);

/* What the policy remembers of a job. A zeroed one is of a new job. */
struct policy_state {
    uint64_t steps;
    uint64_t progress_ns;      /* when its last step ended, of training or evaluation */
    uint64_t hang_progress_ns; /* the same, of the last silence that was taken for a hang */
    bool is_known;
    uint64_t due_ns;
    uint64_t cooldown_end_ns[CAPTURE_REASONS]; /* no look for the same reason begins sooner */

    bool is_wanted;
    enum capture_reason reason;
    uint64_t since_ns; /* when what is to be looked at began */
};

/* Returns a bit for each reason that has just arisen. Slow steps are for the caller to notice. */
unsigned policy_check_triggers(const struct policy_settings *settings,
                               struct policy_state *policy_state,
                               const struct step_baseline *baseline, uint64_t now_ns);

/* Asks for a look, unless the last for that reason was too recent. Returns whether it did. */
bool policy_request_capture(struct policy_state *policy_state, enum capture_reason reason,
                            uint64_t since_ns, uint64_t now_ns);

/* A look has begun, which serves whatever was wanted. `chance` is random, from 0 to 1. */
void policy_on_capture_begin(const struct policy_settings *settings,
                             struct policy_state *policy_state, uint64_t now_ns, double chance);

/* Without a look, as when the budget forbids one. */
void policy_postpone(const struct policy_settings *settings, struct policy_state *policy_state,
                     uint64_t now_ns, double chance);

/* How long to look at a job whose steps usually take `step_ns`, unless it is seen enough sooner. */
uint64_t policy_capture_length_ns(const struct policy_settings *settings,
                                  enum capture_reason reason, uint64_t step_ns);

/* Whether a look should end early, for its size. It may grow to `max_bytes` for one whole step. */
bool policy_should_stop_early(enum capture_reason reason, uint64_t whole_steps, uint64_t size_bytes,
                              uint64_t max_bytes);
