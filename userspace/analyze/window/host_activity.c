// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/host_activity.h"

#include "base/text.h"

#define BRIDGED_NS MILLISECOND /* between two operators, the interpreter runs */
#define MAX_PERIODS (1 << 20)

static void add_capped(struct period_set *set, struct period period)
{
    if (set->periods.count >= MAX_PERIODS)
        vector_remove(&set->periods, 0, MAX_PERIODS / 4);
    period_set_add(set, period);
}

void host_activity_add_call(struct host_activity *activity, struct period call)
{
    struct period_set *set = &activity->computing;
    size_t near = period_set_seek(set, excess(call.start_ns, BRIDGED_NS));

    if (near < set->periods.count)
        call.start_ns = min_u64(call.start_ns, set->periods.items[near].end_ns);
    add_capped(set, call);
}

void host_activity_add_op(struct host_activity *activity, const struct record *record)
{
    struct period period = {excess(record->time_ns, record->host_op.duration_ns), record->time_ns};

    if (starts_with(record->host_op.name ?: "", "gloo:"))
        add_capped(&activity->exchanging, period);
    else if (!record->host_op.is_annotation)
        host_activity_add_call(activity, period);
}

void host_activity_forget_before(struct host_activity *activity, uint64_t time_ns)
{
    period_set_forget_before(&activity->computing, time_ns);
    period_set_forget_before(&activity->exchanging, time_ns);
}

void host_activity_deinit(struct host_activity *activity)
{
    period_set_deinit(&activity->computing);
    period_set_deinit(&activity->exchanging);
}

/* Shortens the period to its first stretch that is all in the set, or all not. Returns which. */
static bool begins_in(const struct period_set *set, struct period *period)
{
    size_t index = period_set_seek(set, period->start_ns);

    if (index == set->periods.count)
        return false;
    struct period next = set->periods.items[index];
    bool is_inside = next.start_ns <= period->start_ns;

    period->end_ns = min_u64(period->end_ns, is_inside ? next.end_ns : next.start_ns);
    return is_inside;
}

void host_activity_explain(const struct host_activity *activity, struct step_detail *detail)
{
    size_t count = detail->segments.count;

    for (size_t i = detail->gap_segments; i < count; i++) {
        struct segment whole = detail->segments.items[i];

        for (struct segment piece = whole; period_length(whole.period); piece = whole) {
            if (whole.part == PART_UNKNOWN && begins_in(&activity->computing, &piece.period))
                piece.part = PART_COMPUTE;
            else if (whole.part == PART_UNKNOWN && begins_in(&activity->exchanging, &piece.period))
                piece.part = PART_COLLECTIVE;
            piece.is_running |= piece.part == PART_COMPUTE;
            piece.lost_ns = period_length(piece.period);
            vector_push(&detail->segments, piece);
            whole.period.start_ns = piece.period.end_ns;
        }
    }
    vector_remove(&detail->segments, detail->gap_segments, count - detail->gap_segments);
}
