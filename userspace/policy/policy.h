// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides when the daemon makes a detailed capture of a job, and when the daemon must back off
 * because it has used too much CPU time. docs/reference/daemon.md has the rules.
 */
#pragma once

#include "policy/step_baseline.h"

struct policy_settings {
    uint64_t capture_ns; /* the usual length of a detailed capture */
    uint64_t max_capture_bytes;
    uint64_t period_ns;   /* the time between scheduled captures; 0 for no schedule */
    uint64_t first_steps; /* a new job is captured after this many steps; 0 for never */
    double slow_factor;   /* a step is slow at this multiple of the baseline; 0 for never */
    uint64_t hang_ns;     /* the shortest time without steps that is a hang; 0 for never */
    /*
     * The wait after a capture of a slow step or a hang, before the same reason may trigger
     * another.
     */
    uint64_t cooldown_ns;
    double budget; /* the CPU time that the daemon may use, as a share of the host's */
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
    BACKOFF_URGENT_ONLY, /* captures only for slow steps and hangs */
    BACKOFF_NO_CAPTURES,
    BACKOFF_MONITOR_PAUSED,
};

/* Tracks how far the daemon's CPU time exceeds its budget. The excess sets the backoff level. */
struct budget {
    uint64_t updated_ns; /* the time of the last budget_update */
    uint64_t spent_ns;   /* the total CPU time at that update */
    double debt_ns;      /* the excess; it shrinks while the daemon uses less than its budget */
    enum backoff_level backoff;
};

/*
 * `cpus` is the budget, in CPUs. `spent_ns` is the total CPU time so far. Time spent before the
 * first call is not charged.
 */
void budget_update(struct budget *budget, double cpus, uint64_t now_ns, uint64_t spent_ns);
bool budget_allows(const struct budget *budget, enum capture_reason reason);

/* What the policy remembers of a job. Zero it for a new job. */
struct policy_state {
    uint64_t steps;
    uint64_t progress_ns;      /* when its last training or evaluation step ended */
    uint64_t hang_progress_ns; /* progress_ns at the last hang, so each hang triggers once */
    bool is_established;       /* it has run `first_steps` steps, or has been captured */
    uint64_t due_ns;           /* when the next scheduled capture is due */
    uint64_t cooldown_end_ns[CAPTURE_REASONS]; /* until then, that reason triggers nothing */

    /* The pending request for a capture, if has_request. */
    bool has_request;
    enum capture_reason reason;
    uint64_t since_ns; /* when the event that triggered the request began */
};

/* Returns `1 << reason` for each reason that has just arisen. The caller detects slow steps. */
unsigned policy_check_triggers(const struct policy_settings *settings,
                               struct policy_state *policy_state,
                               const struct step_baseline *baseline, uint64_t now_ns);

/*
 * Requests a capture, unless one is pending for a reason that is at least as urgent. Returns false,
 * and does nothing, if the reason is in its cooldown.
 */
bool policy_request_capture(struct policy_state *policy_state, enum capture_reason reason,
                            uint64_t since_ns, uint64_t now_ns);

/*
 * Call when a capture begins. Clears the request and schedules the next capture. If the reason was
 * a slow step or a hang, starts that reason's cooldown. `random_share`, from 0 to 1, gives the
 * schedule's jitter.
 */
void policy_on_capture_begin(const struct policy_settings *settings,
                             struct policy_state *policy_state, uint64_t now_ns,
                             double random_share);

/* Drops the request and schedules the next capture, as when the budget forbids this one. */
void policy_postpone(const struct policy_settings *settings, struct policy_state *policy_state,
                     uint64_t now_ns, double random_share);

/* How long to capture a job whose steps usually take `step_ns`, unless the capture ends early. */
uint64_t policy_capture_length_ns(const struct policy_settings *settings,
                                  enum capture_reason reason, uint64_t step_ns);

/*
 * Whether a capture is large enough to end early. A capture with no whole step yet may grow to
 * `max_bytes`, unless its reason is a hang.
 */
bool policy_should_stop_early(enum capture_reason reason, uint64_t whole_steps, uint64_t size_bytes,
                              uint64_t max_bytes);
