// SPDX-License-Identifier: BSD-2-Clause
#include "policy/policy.h"

#define BUCKET_NS (600 * SECOND) /* the bucket holds this much time's budget */
#define JITTER 0.2
#define HANG_TYPICAL_STEPS 10
/* A verdict needs a few whole steps, so the look at a job with long ones is longer. */
#define WANTED_STEPS 4
#define MOST_LENGTHENING 6
#define LONGEST_LOOK_NS (300 * SECOND)
/* Parts of a look's greatest size: what it usually gets, and what it gets for more than one step.
 */
#define USUAL_SIZE_DIVISOR 32
#define LARGE_SIZE_DIVISOR 4

struct policy_settings policy_default_settings(void)
{
    return (struct policy_settings){
        .look_ns = 10 * SECOND,
        .look_bytes = UINT64_C(512) << 20,
        .period_ns = 600 * SECOND,
        .first_steps = 5,
        .slow_factor = 2,
        .hang_ns = 5 * SECOND,
        .cooldown_ns = 120 * SECOND,
        .budget = 0.01,
    };
}

void budget_review(struct budget *budget, double cpus, uint64_t now_ns, uint64_t spent_ns)
{
    double bucket_ns = cpus * (double)BUCKET_NS, owed_ns = budget->owed_ns;

    if (budget->reviewed_ns)
        owed_ns += (double)sub_sat(spent_ns, budget->spent_ns) -
                   cpus * (double)sub_sat(now_ns, budget->reviewed_ns);
    /* With a limit on the debt, a pause always ends. */
    owed_ns = owed_ns < 0 ? 0 : owed_ns > 2 * bucket_ns ? 2 * bucket_ns : owed_ns;
    bool is_paused = budget->thrift == THRIFT_NO_WATCH;

    *budget = (struct budget){now_ns, spent_ns, owed_ns};
    if (owed_ns >= 2 * bucket_ns || (is_paused && owed_ns >= bucket_ns))
        budget->thrift = THRIFT_NO_WATCH;
    else if (owed_ns >= bucket_ns)
        budget->thrift = THRIFT_NO_LOOKS;
    else if (owed_ns >= bucket_ns / 2)
        budget->thrift = THRIFT_URGENT_ONLY;
}

bool budget_allows(const struct budget *budget, enum look_reason reason)
{
    return budget->thrift == THRIFT_NONE ||
           (budget->thrift == THRIFT_URGENT_ONLY && reason >= LOOK_SLOW_STEP);
}

static bool has_gone_silent(const struct policy_settings *settings, const struct interest *interest,
                            const struct pace *pace, uint64_t now_ns)
{
    uint64_t typical_ns = pace->norm_ns[NORM_LONGEST] ?: pace->recent_ns[NORM_LONGEST][0] ?: pace->open.longest_ns;

    return settings->hang_ns && interest->noticed_progress_ns != interest->progress_ns &&
           now_ns >=
               interest->progress_ns + max_u64(settings->hang_ns, HANG_TYPICAL_STEPS * typical_ns);
}

unsigned policy_review(const struct policy_settings *settings, struct interest *interest,
                       const struct pace *pace, uint64_t now_ns)
{
    unsigned reasons = 0;

    if (!interest->is_known && interest->steps >= settings->first_steps) {
        interest->is_known = true;
        reasons |= settings->first_steps ? 1U << LOOK_NEW_JOB : 0;
    }
    /* The period may have been shortened since. */
    if (!interest->due_ns || interest->due_ns > now_ns + 2 * settings->period_ns)
        interest->due_ns = now_ns + settings->period_ns;
    if (settings->period_ns && now_ns >= interest->due_ns && !interest->is_wanted)
        reasons |= 1U << LOOK_SCHEDULE;
    /* A hang lasts, so it waits for the cooldown and is not lost to it. */
    if (has_gone_silent(settings, interest, pace, now_ns) &&
        now_ns >= interest->cool_ns[LOOK_HANG]) {
        interest->noticed_progress_ns = interest->progress_ns;
        reasons |= 1U << LOOK_HANG;
    }
    return reasons;
}

bool policy_want(struct interest *interest, enum look_reason reason, uint64_t since_ns,
                 uint64_t now_ns)
{
    if (now_ns < interest->cool_ns[reason])
        return false;
    if (interest->is_wanted && interest->reason >= reason)
        return true;
    interest->is_wanted = true;
    interest->reason = reason;
    interest->since_ns = since_ns;
    return true;
}

void policy_postpone(const struct policy_settings *settings, struct interest *interest,
                     uint64_t now_ns, double chance)
{
    double spread = 1 - JITTER + 2 * JITTER * chance;

    interest->is_wanted = false;
    interest->due_ns = now_ns + (uint64_t)((double)settings->period_ns * spread);
}

void policy_note_look(const struct policy_settings *settings, struct interest *interest,
                      uint64_t now_ns, double chance)
{
    if (interest->is_wanted && interest->reason >= LOOK_SLOW_STEP)
        interest->cool_ns[interest->reason] = now_ns + settings->look_ns + settings->cooldown_ns;
    interest->is_known = true;
    policy_postpone(settings, interest, now_ns, chance);
}

uint64_t policy_look_ns(const struct policy_settings *settings, enum look_reason reason,
                        uint64_t step_ns)
{
    uint64_t length_ns = min_u64(max_u64(settings->look_ns, WANTED_STEPS * step_ns),
                                 MOST_LENGTHENING * settings->look_ns);

    if (reason == LOOK_HANG)
        return length_ns;
    /* It begins anywhere in a step, so it takes two, and a little more, to hold a whole one. */
    return max_u64(length_ns, min_u64(2 * step_ns + step_ns / 4, LONGEST_LOOK_NS));
}

bool policy_has_seen_enough(enum look_reason reason, uint64_t whole_steps, uint64_t size_bytes,
                            uint64_t max_bytes)
{
    if (reason == LOOK_HANG || whole_steps >= WANTED_STEPS)
        return size_bytes >= max_bytes / USUAL_SIZE_DIVISOR;
    return whole_steps && size_bytes >= max_bytes / LARGE_SIZE_DIVISOR;
}
