// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/memory_growth.h"

/*
 * Allocators make memory a sawtooth, and a cache or an epoch's start makes a stair. So the loop is
 * cut into stretches, and the median of each must stand above that of the one before.
 */
#define STRETCHES 5
#define LEAST_STEPS ((size_t)2 * STRETCHES)
#define LEAST_GROWTH_BYTES (4 << 20) /* over the whole loop */
#define UNEVENNESS 3                 /* how many times slower than the usual rise one may be */

struct series {
    VECTOR(uint64_t) positions; /* of the steps that have a figure */
    VECTOR(uint64_t) bytes;
};

static void series_deinit(struct series *series)
{
    vector_deinit(&series->positions);
    vector_deinit(&series->bytes);
}

static void series_add(struct series *series, uint64_t position, uint64_t bytes)
{
    if (!bytes)
        return;
    vector_push(&series->positions, position);
    vector_push(&series->bytes, bytes);
}

/* Sorts them. */
static uint64_t median_of(uint64_t *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_u64);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Leaves the series out of order. */
static uint64_t steady_growth(struct series *series)
{
    uint64_t rises[STRETCHES - 1], last_position = 0, last_bytes = 0;
    size_t count = series->bytes.count;

    if (count < LEAST_STEPS)
        return 0;
    for (size_t i = 0; i < STRETCHES; i++) {
        size_t first = i * count / STRETCHES, size = (i + 1) * count / STRETCHES - first;
        const uint64_t *positions = series->positions.items + first;
        uint64_t twice_position = positions[(size - 1) / 2] + positions[size / 2];
        uint64_t bytes = median_of(series->bytes.items + first, size);

        if (i)
            rises[i - 1] = 2 * excess(bytes, last_bytes) / (twice_position - last_position);
        last_position = twice_position;
        last_bytes = bytes;
    }
    uint64_t usual = median_of(rises, ARRAY_LENGTH(rises));
    uint64_t steps = *vector_last(&series->positions) - series->positions.items[0];

    return rises[0] * UNEVENNESS >= usual && usual >= LEAST_GROWTH_BYTES / steps ? usual : 0;
}

struct memory_growth memory_growth_of(const struct loop_summary *loop)
{
    CLEANUP(series_deinit) struct series own = {0};
    CLEANUP(series_deinit) struct series workers = {0};
    const struct step *first = loop_summary_first_counted(loop);

    for (size_t i = 0; i < loop->totals.steps; i++) {
        series_add(&own, i, first[i].memory.resident_bytes);
        series_add(&workers, i, first[i].memory.workers_bytes);
    }
    return (struct memory_growth){steady_growth(&own), steady_growth(&workers)};
}
