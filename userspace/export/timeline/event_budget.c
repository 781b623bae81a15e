// SPDX-License-Identifier: BSD-2-Clause
#include "export/timeline/event_budget.h"

struct chooser {
    const struct event_density *density;
    struct period_set *detailed;
    uint64_t left;
};

/* Adds the period if at least `reserve` events are left afterwards. */
static bool try_to_add(struct chooser *chooser, struct period period, uint64_t reserve)
{
    uint64_t events = events_in(chooser->density, period);

    if (period_set_overlap(chooser->detailed, period))
        return true;
    if (events + reserve > chooser->left)
        return false;
    chooser->left -= events;
    period_set_add(chooser->detailed, period);
    return true;
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct period *a = left, *b = right;

    return COMPARE(period_length(*b), period_length(*a)) ?: COMPARE(a->start_ns, b->start_ns);
}

static void choose_steps(struct chooser *chooser, const struct loop_summary *loop)
{
    size_t count = loop->steps.count, warm_up = count - loop->totals.steps;
    AUTO_FREE struct period *slowest = allocate(count, sizeof(*slowest));
    uint64_t for_typical = chooser->left / 2;

    for (size_t i = warm_up; i < count; i++)
        slowest[i - warm_up] = step_whole_period(&loop->steps.items[i]);
    qsort(slowest, count - warm_up, sizeof(*slowest), compare_longest_first);
    for (size_t i = 0; i < count - warm_up && try_to_add(chooser, slowest[i], for_typical);)
        i++;

    /* Consecutive steps, outwards from the middle of the run. */
    for (size_t i = 0; i < count; i++) {
        size_t index = i % 2 ? count / 2 - (i + 1) / 2 : count / 2 + i / 2;

        if (!try_to_add(chooser, step_whole_period(&loop->steps.items[index]), 0))
            break;
    }
}

/* Each hang with the step before it; or only its onset, if other threads are busy all through it.
 */
static void choose_hangs(struct chooser *chooser, const struct summary *summary)
{
    uint64_t lead_ns = summary->loops.count ? summary->loops.items[0].totals.median_ns : 0;
    uint64_t reserve = chooser->left / 2;

    lead_ns = lead_ns ?: 100 * MILLISECOND;
    vector_for_each (hang, &summary->hangs) {
        struct period period = {sub_sat(hang->period.start_ns, lead_ns), hang->period.end_ns};
        struct period onset = {period.start_ns, hang->period.start_ns + lead_ns};
        uint64_t events = events_in(chooser->density, period);

        if (events + reserve > chooser->left)
            events = events_in(chooser->density, period = onset);
        if (events + reserve > chooser->left)
            continue;
        chooser->left -= events;
        period_set_add(chooser->detailed, period);
    }
}

void choose_detail(const struct summary *summary, uint64_t event_budget,
                   struct period_set *detailed)
{
    const struct event_density *density = &summary->density;
    struct period wanted = summary->picks_steps ? summary->period : (struct period){0, UINT64_MAX};
    uint64_t before = events_before(density, wanted.start_ns);
    uint64_t total = summary->picks_steps ? events_before(density, wanted.end_ns) - before
                                          : events_in_all(density);
    struct chooser chooser = {density, detailed, event_budget};

    if (total <= event_budget) {
        period_set_add(detailed, wanted);
        return;
    }
    if (!summary->picks_steps)
        choose_hangs(&chooser, summary);
    size_t for_hangs = detailed->periods.count;

    event_budget = chooser.left;
    if (summary->loops.count)
        choose_steps(&chooser, &summary->loops.items[0]);
    if (chooser.left == event_budget && detailed->periods.count == for_hangs)
        period_set_add(
            detailed, (struct period){time_of_event(density, before + (total - event_budget) / 2),
                                      time_of_event(density, before + (total + event_budget) / 2)});
}
