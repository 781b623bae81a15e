// SPDX-License-Identifier: BSD-2-Clause
/* Operations on a sorted vector of disjoint periods. */
#include "model/period_set.h"

size_t period_set_seek(const struct period_set *set, uint64_t time_ns)
{
    return vector_partition(&set->periods, period, period->end_ns <= time_ns);
}

uint64_t period_set_add(struct period_set *set, struct period period)
{
    if (!period_length(period))
        return 0;
    if (!set->periods.count || vector_last(&set->periods)->end_ns < period.start_ns) {
        vector_push(&set->periods, period);
        return period_length(period);
    }
    size_t first = vector_partition(&set->periods, other, other->end_ns < period.start_ns);
    size_t last = first;
    uint64_t absorbed_ns = 0;

    for (; last < set->periods.count && set->periods.items[last].start_ns <= period.end_ns;
         last++) {
        struct period other = set->periods.items[last];

        absorbed_ns += period_length(other);
        period.start_ns = min_u64(period.start_ns, other.start_ns);
        period.end_ns = max_u64(period.end_ns, other.end_ns);
    }
    /* The merged period replaces those in [first, last), which may be empty. */
    vector_reserve(&set->periods, set->periods.count + 1);
    memmove(set->periods.items + first + 1, set->periods.items + last,
            (set->periods.count - last) * sizeof(period));
    set->periods.items[first] = period;
    set->periods.count += 1 - (last - first);
    return period_length(period) - absorbed_ns;
}

uint64_t period_set_overlap(const struct period_set *set, struct period period)
{
    uint64_t overlap_ns = 0;

    for (size_t i = period_set_seek(set, period.start_ns);
         i < set->periods.count && set->periods.items[i].start_ns < period.end_ns; i++)
        overlap_ns += period_overlap(set->periods.items[i], period);
    return overlap_ns;
}

void period_set_coarsen(struct period_set *set, struct period range, uint64_t span_ns)
{
    struct period *periods = set->periods.items;
    size_t first = vector_partition(&set->periods, period, period->start_ns < range.start_ns);
    size_t end = period_set_seek(set, range.end_ns), kept = first;

    for (size_t i = first; i < end; i++) {
        if (kept > first && periods[i].end_ns - periods[kept - 1].start_ns <= span_ns)
            periods[kept - 1].end_ns += period_length(periods[i]);
        else
            periods[kept++] = periods[i];
    }
    vector_remove(&set->periods, kept, sub_sat(end, kept));
}

void period_set_forget_before(struct period_set *set, uint64_t time_ns)
{
    vector_remove(&set->periods, 0, period_set_seek(set, time_ns));
}

void period_set_deinit(struct period_set *set)
{
    vector_deinit(&set->periods);
}
