// SPDX-License-Identifier: BSD-2-Clause
/* Fits a piecewise linear trend through the medians of a series' sections. */
#include "analyze/findings/trend.h"

#include "base/stats.h"

void trend_series_add(struct trend_series *series, uint64_t position, uint64_t value)
{
    vector_push(&series->positions, position);
    vector_push(&series->values, value);
}

void trend_series_deinit(struct trend_series *series)
{
    vector_deinit(&series->positions);
    vector_deinit(&series->values);
}

static double slope_after(const struct trend *trend, size_t section)
{
    return (trend->medians[section + 1] - trend->medians[section]) /
           (trend->positions[section + 1] - trend->positions[section]);
}

bool trend_find(struct trend_series *series, struct trend *trend)
{
    size_t count = series->values.count;
    double slopes[TREND_SECTIONS - 1];

    if (count < (size_t)2 * TREND_SECTIONS)
        return false;
    for (size_t i = 0; i < TREND_SECTIONS; i++) {
        size_t first = i * count / TREND_SECTIONS, size = (i + 1) * count / TREND_SECTIONS - first;
        const uint64_t *positions = series->positions.items + first;
        uint64_t middle_sum = positions[(size - 1) / 2] + positions[size / 2];

        trend->positions[i] = (double)middle_sum / 2;
        trend->medians[i] = (double)median_u64(series->values.items + first, size);
        if (i)
            slopes[i - 1] = slope_after(trend, i - 1);
    }
    qsort(slopes, ARRAY_LENGTH(slopes), sizeof(*slopes), compare_doubles);
    trend->min_slope = slopes[0];
    trend->median_slope =
        (slopes[(ARRAY_LENGTH(slopes) - 1) / 2] + slopes[ARRAY_LENGTH(slopes) / 2]) / 2;
    return true;
}

double trend_at(const struct trend *trend, double position)
{
    size_t section = 0;

    while (section + 2 < TREND_SECTIONS && position > trend->positions[section + 1])
        section++;
    return trend->medians[section] +
           slope_after(trend, section) * (position - trend->positions[section]);
}
