// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "base/vector.h"

/* Sorts the values. 0 if there are none. */
static inline uint64_t median_u64(uint64_t *values, size_t count)
{
    if (!count)
        return 0;
    qsort(values, count, sizeof(*values), compare_u64);
    return values[(count - 1) / 2] + (values[count / 2] - values[(count - 1) / 2]) / 2;
}
