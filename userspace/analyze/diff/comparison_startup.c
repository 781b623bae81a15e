// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/diff/comparison_startup.h"

/* The runs may be of different checkouts, so directories and lines are left out. */
static bool is_same_work(const struct top_function *a, const struct top_function *b)
{
    if (!a->frame || !b->frame)
        return a->activity == b->activity;
    return strcmp(a->frame->function, b->frame->function) == 0 &&
           strcmp(basename(a->frame->file ?: ""), basename(b->frame->file ?: "")) == 0;
}

/* One that a full list lacks may have taken as long as its last. */
static uint64_t most_time_in(const struct top_functions *top, const struct top_function *function)
{
    for (size_t i = 0; i < top->count; i++)
        if (is_same_work(&top->items[i], function))
            return top->items[i].time_ns;
    return top->count == TOP_FUNCTIONS ? top->items[TOP_FUNCTIONS - 1].time_ns : 0;
}

struct startup_change compare_startups(const struct run_phase *before,
                                       const struct run_phase *after)
{
    struct startup_change change = {0};

    if (!before || !after)
        return change;
    bool has_grown = period_length(after->period) > period_length(before->period);
    const struct run_phase *longer = has_grown ? after : before;
    const struct run_phase *shorter = has_grown ? before : after;
    uint64_t change_ns = period_length(longer->period) - period_length(shorter->period);
    uint64_t most_ns = change_ns / MINOR_DIVISOR;
    const struct top_function *chief = NULL;

    change.has_changed = change_ns >= STALL_NS &&
                         has_percent(change_ns, period_length(longer->period), SLOW_PERCENT);
    for (size_t i = 0; change.has_changed && i < longer->top.count; i++) {
        const struct top_function *function = &longer->top.items[i];
        uint64_t more_ns = sub_sat(function->time_ns, most_time_in(&shorter->top, function));

        if (more_ns > most_ns) {
            most_ns = more_ns;
            chief = function;
        }
    }
    if (chief) {
        change.function = describe_top_function(chief);
        change.function_ns = has_grown ? (double)most_ns : -(double)most_ns;
    }
    return change;
}
