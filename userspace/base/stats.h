// SPDX-License-Identifier: BSD-2-Clause
/* Medians. Each function or macro sorts the values in place, and returns 0 if there are none. */
#pragma once

#include "base/vector.h"

static inline int compare_i64(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static inline int compare_doubles(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* Sorts an array of uint64_t, int64_t or double, and gives the value at `index`. */
#define sorted_value_at(values, count, index)                                                      \
    ((count) ? (qsort(values, count, sizeof(*(values)),                                            \
                      _Generic(*(values), uint64_t                                                 \
                               : compare_u64, int64_t                                              \
                               : compare_i64, double                                               \
                               : compare_doubles)),                                                \
                (values)[index])                                                                   \
             : 0)

/* For an even count, these return the lower and the upper of the two middle values. */
#define median_low(values, count) sorted_value_at(values, count, ((count)-1) / 2)
#define median_high(values, count) sorted_value_at(values, count, (count) / 2)

/* For an even count, this returns the mean of the two middle values. */
static inline uint64_t median_u64(uint64_t *values, size_t count)
{
    uint64_t low = median_low(values, count);

    return count ? low + (values[count / 2] - low) / 2 : 0;
}
