// SPDX-License-Identifier: BSD-2-Clause
/* The triggers, lengths and budget of detailed captures. Nothing here reads a clock. */
#include "policy/policy.h"

/*
 * The allowance is the CPU time that the budget grants in this period. The backoff level depends on
 * how the debt compares with the allowance.
 */
#define ALLOWANCE_PERIOD_NS (600 * SECOND)
#define JITTER 0.2 /* the time to a scheduled capture varies by this share, either way */
/* To count as a hang, a time without steps must be this many times the usual longest step. */
#define HANG_STEP_FACTOR 10
/* A verdict needs a few whole steps, so a job with long steps gets a longer capture. */
#define WANTED_STEPS 4
/*
 * A capture lasts at most this many times capture_ns, unless that is too short for one whole step.
 */
#define MAX_LENGTH_FACTOR 6
/* The limit when a capture is lengthened to hold one whole step. */
#define MAX_CAPTURE_NS (300 * SECOND)
/*
 * A capture of a hang, or with WANTED_STEPS whole steps, ends when its size reaches max_bytes /
 * USUAL_SIZE_DIVISOR. Any other capture that has a whole step ends at max_bytes /
 * LARGE_SIZE_DIVISOR.
 */
#define USUAL_SIZE_DIVISOR 32
#define LARGE_SIZE_DIVISOR 4

struct policy_settings policy_default_settings(void)
{
    return (struct policy_settings){
        .capture_ns = 10 * SECOND,
        .max_capture_bytes = UINT64_C(512) << 20,
        .period_ns = 600 * SECOND,
        .first_steps = 5,
        .slow_factor = 2,
        .hang_ns = 5 * SECOND,
        .cooldown_ns = 120 * SECOND,
        .budget = 0.01,
    };
}

void budget_update(struct budget *budget, double cpus, uint64_t now_ns, uint64_t spent_ns)
{
    double allowance_ns = cpus * (double)ALLOWANCE_PERIOD_NS, debt_ns = budget->debt_ns;

    if (budget->updated_ns)
        debt_ns += (double)sub_sat(spent_ns, budget->spent_ns) -
                   cpus * (double)sub_sat(now_ns, budget->updated_ns);
    /* Cap the debt, so that the monitor is never paused for an unlimited time. */
    if (debt_ns < 0)
        debt_ns = 0;
    else if (debt_ns > 2 * allowance_ns)
        debt_ns = 2 * allowance_ns;
    bool is_paused = budget->backoff == BACKOFF_MONITOR_PAUSED;

    *budget = (struct budget){.updated_ns = now_ns, .spent_ns = spent_ns, .debt_ns = debt_ns};
    if (debt_ns >= 2 * allowance_ns || (is_paused && debt_ns >= allowance_ns))
        budget->backoff = BACKOFF_MONITOR_PAUSED;
    else if (debt_ns >= allowance_ns)
        budget->backoff = BACKOFF_NO_CAPTURES;
    else if (debt_ns >= allowance_ns / 2)
        budget->backoff = BACKOFF_URGENT_ONLY;
}

bool budget_allows(const struct budget *budget, enum capture_reason reason)
{
    return budget->backoff == BACKOFF_NONE ||
           (budget->backoff == BACKOFF_URGENT_ONLY && reason >= REASON_SLOW_STEP);
}

/* Whether the job has made no step for long enough to count as hung, and this is a new hang. */
static bool has_new_hang(const struct policy_settings *settings,
                         const struct policy_state *policy_state,
                         const struct step_baseline *baseline, uint64_t now_ns)
{
    uint64_t usual_longest_ns = baseline->median_ns[BASELINE_LONGEST];

    if (!usual_longest_ns)
        usual_longest_ns = baseline->recent_ns[BASELINE_LONGEST][0];
    if (!usual_longest_ns)
        usual_longest_ns = baseline->open.longest_ns;
    return settings->hang_ns && policy_state->hang_progress_ns != policy_state->progress_ns &&
           now_ns >= policy_state->progress_ns +
                         max_u64(settings->hang_ns, HANG_STEP_FACTOR * usual_longest_ns);
}

unsigned policy_check_triggers(const struct policy_settings *settings,
                               struct policy_state *policy_state,
                               const struct step_baseline *baseline, uint64_t now_ns)
{
    unsigned reasons = 0;

    if (!policy_state->is_established && policy_state->steps >= settings->first_steps) {
        policy_state->is_established = true;
        if (settings->first_steps)
            reasons |= 1U << REASON_NEW_JOB;
    }
    /*
     * Schedule the first capture. Reschedule one that is too far off, which happens when a reload
     * shortens the period.
     */
    if (!policy_state->due_ns || policy_state->due_ns > now_ns + 2 * settings->period_ns)
        policy_state->due_ns = now_ns + settings->period_ns;
    if (settings->period_ns && now_ns >= policy_state->due_ns && !policy_state->has_request)
        reasons |= 1U << REASON_SCHEDULE;
    /* A hang during the cooldown is not dropped: it triggers when the cooldown ends. */
    if (has_new_hang(settings, policy_state, baseline, now_ns) &&
        now_ns >= policy_state->cooldown_end_ns[REASON_HANG]) {
        policy_state->hang_progress_ns = policy_state->progress_ns;
        reasons |= 1U << REASON_HANG;
    }
    return reasons;
}

bool policy_request_capture(struct policy_state *policy_state, enum capture_reason reason,
                            uint64_t since_ns, uint64_t now_ns)
{
    if (now_ns < policy_state->cooldown_end_ns[reason])
        return false;
    if (policy_state->has_request && policy_state->reason >= reason)
        return true;
    policy_state->has_request = true;
    policy_state->reason = reason;
    policy_state->since_ns = since_ns;
    return true;
}

void policy_postpone(const struct policy_settings *settings, struct policy_state *policy_state,
                     uint64_t now_ns, double random_share)
{
    double spread = 1 - JITTER + 2 * JITTER * random_share;

    policy_state->has_request = false;
    policy_state->due_ns = now_ns + (uint64_t)((double)settings->period_ns * spread);
}

void policy_on_capture_begin(const struct policy_settings *settings,
                             struct policy_state *policy_state, uint64_t now_ns,
                             double random_share)
{
    if (policy_state->has_request && policy_state->reason >= REASON_SLOW_STEP)
        policy_state->cooldown_end_ns[policy_state->reason] =
            now_ns + settings->capture_ns + settings->cooldown_ns;
    policy_state->is_established = true;
    policy_postpone(settings, policy_state, now_ns, random_share);
}

uint64_t policy_capture_length_ns(const struct policy_settings *settings,
                                  enum capture_reason reason, uint64_t step_ns)
{
    uint64_t length_ns = min_u64(max_u64(settings->capture_ns, WANTED_STEPS * step_ns),
                                 MAX_LENGTH_FACTOR * settings->capture_ns);

    if (reason == REASON_HANG)
        return length_ns;
    /* A capture may begin mid-step, so it must last over two step times to hold a whole step. */
    return max_u64(length_ns, min_u64(2 * step_ns + step_ns / 4, MAX_CAPTURE_NS));
}

bool policy_should_stop_early(enum capture_reason reason, uint64_t whole_steps, uint64_t size_bytes,
                              uint64_t max_bytes)
{
    if (reason == REASON_HANG || whole_steps >= WANTED_STEPS)
        return size_bytes >= max_bytes / USUAL_SIZE_DIVISOR;
    return whole_steps && size_bytes >= max_bytes / LARGE_SIZE_DIVISOR;
}
