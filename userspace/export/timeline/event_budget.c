// SPDX-License-Identifier: BSD-2-Clause
/* Spends the event budget on hangs, the slowest steps, and steps from the middle of the run. */
#include "export/timeline/event_budget.h"

struct chooser {
    const struct event_density *density;
    struct period_set *detailed;
    uint64_t events_left;
};

/*
 * Adds the period, or returns false if that would leave fewer than `reserved_events` in the budget.
 * If the period overlaps one already chosen, adds nothing and returns true.
 */
static bool try_to_add(struct chooser *chooser, struct period period, uint64_t reserved_events)
{
    uint64_t events = events_in(chooser->density, period);

    if (period_set_overlap(chooser->detailed, period))
        return true;
    if (events + reserved_events > chooser->events_left)
        return false;
    chooser->events_left -= events;
    period_set_add(chooser->detailed, period);
    return true;
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct period *a = left, *b = right;

    if (period_length(*a) != period_length(*b))
        return COMPARE(period_length(*b), period_length(*a));
    return COMPARE(a->start_ns, b->start_ns);
}

static void choose_steps(struct chooser *chooser, const struct loop_summary *loop)
{
    size_t count = loop->steps.count, warm_up = count - loop->totals.steps;
    AUTO_FREE struct period *slowest = allocate(count, sizeof(*slowest));
    uint64_t reserved_events = chooser->events_left / 2;

    for (size_t i = warm_up; i < count; i++)
        slowest[i - warm_up] = step_whole_period(&loop->steps.items[i]);
    qsort(slowest, count - warm_up, sizeof(*slowest), compare_longest_first);
    /* The slowest steps get up to half of the events that are left. */
    for (size_t i = 0; i < count - warm_up; i++)
        if (!try_to_add(chooser, slowest[i], reserved_events))
            break;

    /* The rest goes to consecutive steps, outwards from the middle of the run. */
    for (size_t i = 0; i < count; i++) {
        size_t index = i % 2 ? count / 2 - (i + 1) / 2 : count / 2 + i / 2;

        if (!try_to_add(chooser, step_whole_period(&loop->steps.items[index]), 0))
            break;
    }
}

/*
 * Adds each hang, with a margin before it of one median step, or of 100 ms if there are no steps.
 * If other threads make too many events during a hang, adds only the start of the hang, or nothing.
 * Hangs get up to half of the budget.
 */
static void choose_hangs(struct chooser *chooser, const struct summary *summary)
{
    uint64_t margin_ns = summary->loops.count ? summary->loops.items[0].totals.median_ns : 0;
    uint64_t reserved_events = chooser->events_left / 2;

    margin_ns = margin_ns ?: 100 * MILLISECOND;
    vector_for_each (hang, &summary->hangs) {
        struct period period = {sub_sat(hang->period.start_ns, margin_ns), hang->period.end_ns};
        struct period onset = {period.start_ns, hang->period.start_ns + margin_ns};
        uint64_t events = events_in(chooser->density, period);

        if (events + reserved_events > chooser->events_left) {
            period = onset;
            events = events_in(chooser->density, period);
        }
        if (events + reserved_events > chooser->events_left)
            continue;
        chooser->events_left -= events;
        period_set_add(chooser->detailed, period);
    }
}

void choose_detail(const struct summary *summary, uint64_t event_budget,
                   struct period_set *detailed)
{
    const struct event_density *density = &summary->density;
    struct period wanted = summary->picks_steps ? summary->period : (struct period){0, UINT64_MAX};
    uint64_t events_earlier = events_before(density, wanted.start_ns);
    uint64_t wanted_events = summary->picks_steps
                                 ? events_before(density, wanted.end_ns) - events_earlier
                                 : events_in_all(density);
    struct chooser chooser = {
        .density = density, .detailed = detailed, .events_left = event_budget};

    if (wanted_events <= event_budget) {
        period_set_add(detailed, wanted);
        return;
    }
    if (!summary->picks_steps)
        choose_hangs(&chooser, summary);
    size_t hang_periods = detailed->periods.count;

    event_budget = chooser.events_left;
    if (summary->loops.count)
        choose_steps(&chooser, &summary->loops.items[0]);
    /* If no step was chosen, show the middle of the recording. */
    if (chooser.events_left == event_budget && detailed->periods.count == hang_periods)
        period_set_add(
            detailed,
            (struct period){
                time_of_event(density, events_earlier + (wanted_events - event_budget) / 2),
                time_of_event(density, events_earlier + (wanted_events + event_budget) / 2)});
}
