// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/host_activity.h"

#include "analyze/window/history.h"
#include "base/text.h"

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
    /* Between two operators, the interpreter runs. */
    size_t near = period_set_seek(set, excess(call.start_ns, BRIEF_NS));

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

void host_activity_explain(const struct host_activity *activity, segment_list *segments,
                           size_t first)
{
    size_t count = segments->count;

    for (size_t i = first; i < count; i++) {
        struct segment whole = segments->items[i];
        bool is_unexplained = whole.state == PATH_UNSEEN && !whole.is_input;

        for (struct segment piece = whole; period_length(whole.period); piece = whole) {
            if (is_unexplained && begins_in(&activity->computing, &piece.period))
                piece.state = PATH_RUNNING;
            else if (is_unexplained && begins_in(&activity->exchanging, &piece.period))
                piece.state = PATH_COLLECTIVE;
            piece.is_running |= piece.state == PATH_RUNNING;
            piece.lost_ns = period_length(piece.period);
            vector_push(segments, piece);
            whole.period.start_ns = piece.period.end_ns;
        }
    }
    vector_remove(segments, first, count - first);
}
