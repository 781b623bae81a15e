// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/ledger.h"

#define LIKE_FACTOR 1.5
#define LIKE_INPUT_SHARE 0.15
/* Where a cause starves the loop, one stretch may hold a burst of batches and the next none. */
#define STARVED_FACTOR 3
#define STARVED_INPUT_SHARE 0.2
#define MAX_HELD 600

void ledger_deinit(struct ledger *ledger)
{
    vector_deinit(&ledger->held);
}

static double input_share(const struct stretch *stretch)
{
    return (double)stretch->input_ns / (double)stretch->length_ns;
}

static bool has_pace_within(const struct stretch *a, const struct stretch *b, double factor)
{
    double ratio =
        (double)a->length_ns * (double)b->steps / ((double)b->length_ns * (double)a->steps);

    return ratio <= factor && ratio >= 1 / factor;
}

static uint64_t total_lost_ns(const struct pattern *pattern)
{
    uint64_t total_ns = 0;

    for (enum part part = 0; part < PARTS; part++)
        total_ns += pattern->lost_ns[part];
    return total_ns;
}

/* What the pattern's losses are multiplied by to give the stretch's; below 0 if it does not hold.
 */
static double scale_of(const struct pattern *pattern, const struct stretch *stretch)
{
    const struct stretch *seen = &pattern->steps;
    uint64_t lost_ns = total_lost_ns(pattern);

    if (!seen->length_ns)
        return -1;
    double difference = input_share(stretch) - input_share(seen);

    if (has_pace_within(stretch, seen, LIKE_FACTOR) && difference <= LIKE_INPUT_SHARE &&
        difference >= -LIKE_INPUT_SHARE && (lost_ns || !stretch->is_slow))
        return (double)stretch->length_ns / (double)seen->length_ns;
    if (lost_ns && input_share(seen) >= STARVED_INPUT_SHARE &&
        input_share(stretch) >= STARVED_INPUT_SHARE &&
        has_pace_within(stretch, seen, STARVED_FACTOR))
        return (double)stretch->input_ns / (double)max_u64(seen->input_ns, lost_ns);
    return -1;
}

static void enter(struct ledger *ledger, enum part cause, uint64_t lost_ns, double scale)
{
    lost_ns = (uint64_t)((double)lost_ns * scale);
    if (lost_ns)
        ledger->sink(ledger->context, cause, lost_ns);
}

static void enter_pattern(struct ledger *ledger, const struct pattern *pattern, double scale)
{
    for (enum part part = 0; part < PARTS; part++)
        enter(ledger, part, pattern->lost_ns[part], scale);
}

static void enter_stretch(struct ledger *ledger, const struct stretch *stretch)
{
    double unsettled = 1 - (double)period_overlap(stretch->period, ledger->settled) /
                               (double)period_length(stretch->period);

    for (size_t i = 0; i < LEDGER_PATTERNS; i++) {
        double scale = scale_of(&ledger->patterns[i], stretch);

        if (scale >= 0) {
            enter_pattern(ledger, &ledger->patterns[i], scale * unsettled);
            return;
        }
    }
    /* Every job spends a little on getting batches, and that is no stall. */
    if (stretch->is_slow || 100 * input_share(stretch) >= SLOW_PERCENT)
        enter(ledger, PART_INPUT, stretch->input_ns, unsettled);
    enter(ledger, PART_UNKNOWN, stretch->extra_work_ns, unsettled);
}

void ledger_hold(struct ledger *ledger, const struct stretch *stretch)
{
    if (ledger->held.count == MAX_HELD)
        ledger_release(ledger);
    if (stretch->length_ns && period_length(stretch->period))
        vector_push(&ledger->held, *stretch);
}

void ledger_release(struct ledger *ledger)
{
    vector_for_each (stretch, &ledger->held)
        enter_stretch(ledger, stretch);
    ledger->held.count = 0;
}

static void remember(struct ledger *ledger, const struct pattern *pattern)
{
    memmove(ledger->patterns + 1, ledger->patterns, (LEDGER_PATTERNS - 1) * sizeof(*pattern));
    ledger->patterns[0] = *pattern;
}

void ledger_learn(struct ledger *ledger, const struct verdict *verdict, uint64_t last_step_ns)
{
    const struct stretch *seen = &verdict->whole.steps;

    if (seen->steps) {
        remember(ledger, &verdict->whole);
        remember(ledger, &verdict->latest);
        enter_pattern(ledger, &verdict->whole, 1);
        ledger->settled = seen->period;
    }
    if (!verdict->is_hung)
        return;
    if (!ledger->is_hung) {
        ledger_release(ledger);
        ledger->settled = (struct period){last_step_ns, last_step_ns};
    }
    ledger->is_hung = true;
    ledger->hang_cause = verdict->hang_cause;
}

void ledger_extend_hang(struct ledger *ledger, uint64_t now_ns)
{
    enter(ledger, ledger->hang_cause, excess(now_ns, ledger->settled.end_ns), 1);
    ledger->settled.end_ns = max_u64(ledger->settled.end_ns, now_ns);
}
