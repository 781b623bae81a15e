// SPDX-License-Identifier: BSD-2-Clause
/* Fits a trend to the resident memory of the training process, and to that of its workers. */
#include "analyze/findings/memory_growth.h"

#include "analyze/findings/trend.h"

#define MIN_GROWTH_BYTES (4 << 20) /* over the whole loop */

/* Returns the growth per step, or 0 if any section grows at under a third of the median rate. */
static uint64_t steady_growth(struct trend_series *series)
{
    struct trend trend;

    if (!trend_find(series, &trend) || 3 * trend.min_slope < trend.median_slope)
        return 0;
    uint64_t steps = *vector_last(&series->positions) - series->positions.items[0];

    return trend.median_slope * (double)steps >= MIN_GROWTH_BYTES ? (uint64_t)trend.median_slope
                                                                  : 0;
}

struct memory_growth memory_growth_of(const struct loop_summary *loop)
{
    CLEANUP(trend_series_deinit) struct trend_series own = {0};
    CLEANUP(trend_series_deinit) struct trend_series workers = {0};
    const struct step *first = loop_summary_first_counted(loop);

    for (size_t i = 0; i < loop->totals.steps; i++) {
        uint64_t position = i + timed_steps_before(loop->timed_list, first[i].period.start_ns);

        if (first[i].memory.resident_bytes)
            trend_series_add(&own, position, first[i].memory.resident_bytes);
        if (first[i].memory.workers_bytes)
            trend_series_add(&workers, position, first[i].memory.workers_bytes);
    }
    return (struct memory_growth){
        .own_bytes = steady_growth(&own),
        .workers_bytes = steady_growth(&workers),
    };
}
