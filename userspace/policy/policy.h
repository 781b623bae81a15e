// SPDX-License-Identifier: BSD-2-Clause
/* When the daemon looks closer at a job, and when it has cost too much to. docs/reference/daemon.md
 * has the rules. */
#pragma once

#include "policy/step_baseline.h"

struct policy_settings {
    uint64_t look_ns;
    uint64_t look_bytes; /* at most */
    uint64_t period_ns;  /* 0: no schedule */
    uint64_t first_steps;
    double slow_factor;
    uint64_t hang_ns;
    uint64_t cooldown_ns;
    double budget; /* a share of the host's CPUs */
};

struct policy_settings policy_default_settings(void);

/* Why a detailed capture is made, in rising order of urgency. */
enum look_reason {
    LOOK_SCHEDULE,
    LOOK_NEW_JOB,
    LOOK_SLOW_STEP,
    LOOK_HANG,
    LOOK_REASONS,
};

static inline const char *look_reason_name(enum look_reason reason)
{
    static const char *const names[LOOK_REASONS] = {"schedule", "new_job", "slow_step", "hang"};

    return names[reason];
}

enum thrift {
    THRIFT_NONE,
    THRIFT_URGENT_ONLY, /* no looks on the schedule or at new jobs */
    THRIFT_NO_LOOKS,
    THRIFT_NO_WATCH,
};

/* A bucket that fills at the budget's rate, and from which the daemon's CPU time is taken. */
struct budget {
    uint64_t reviewed_ns;
    uint64_t spent_ns;
    double owed_ns; /* 0 when it is full */
    enum thrift thrift;
};

/* `cpus` is the budget. What was spent before the first review is free. */
void budget_review(struct budget *budget, double cpus, uint64_t now_ns, uint64_t spent_ns);
bool budget_allows(const struct budget *budget, enum look_reason reason);

/* What the policy remembers of a job. A zeroed one is of a new job. */
struct interest {
    uint64_t steps;
    uint64_t progress_ns;         /* when its last step ended, of training or evaluation */
    uint64_t noticed_progress_ns; /* the same, of the last silence that was taken for a hang */
    bool is_known;
    uint64_t due_ns;
    uint64_t cool_ns[LOOK_REASONS]; /* no look for the same reason begins sooner */

    bool is_wanted;
    enum look_reason reason;
    uint64_t since_ns; /* when what is to be looked at began */
};

/* Returns a bit for each reason that has just arisen. Slow steps are for the caller to notice. */
unsigned policy_review(const struct policy_settings *settings, struct interest *interest,
                       const struct pace *pace, uint64_t now_ns);

/* Asks for a look, unless the last for that reason was too recent. Returns whether it did. */
bool policy_want(struct interest *interest, enum look_reason reason, uint64_t since_ns,
                 uint64_t now_ns);

/* A look has begun, which serves whatever was wanted. `chance` is random, from 0 to 1. */
void policy_note_look(const struct policy_settings *settings, struct interest *interest,
                      uint64_t now_ns, double chance);

/* Without a look, as when the budget forbids one. */
void policy_postpone(const struct policy_settings *settings, struct interest *interest,
                     uint64_t now_ns, double chance);

/* How long to look at a job whose steps usually take `step_ns`, unless it is seen enough sooner. */
uint64_t policy_look_ns(const struct policy_settings *settings, enum look_reason reason,
                        uint64_t step_ns);

/* Whether a look should end early, for its size. It may grow to `max_bytes` for one whole step. */
bool policy_has_seen_enough(enum look_reason reason, uint64_t whole_steps, uint64_t size_bytes,
                            uint64_t max_bytes);
