// SPDX-License-Identifier: BSD-2-Clause
/* Compares period_set with a bitmap, on random periods. */
#include "unit.h"

#include <stdbool.h>

#include "model/period_set.h"

#define SPAN 400

static struct period draw_period(uint64_t *seed)
{
    uint64_t start = draw_below(seed, SPAN - 30);

    return (struct period){start, start + draw_below(seed, 30)};
}

static uint64_t count_set(const bool *bits, struct period period)
{
    uint64_t count = 0;

    for (uint64_t time = period.start_ns; time < period.end_ns; time++)
        count += bits[time];
    return count;
}

static void agrees_with_a_bitmap(void **state)
{
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        CLEANUP(period_set_deinit) struct period_set set = {0};
        bool bits[SPAN] = {0};

        for (int i = 0; i < 40; i++) {
            struct period added = draw_period(&seed), asked = draw_period(&seed);

            assert_int_equal(period_set_add(&set, added),
                             period_length(added) - count_set(bits, added));
            memset(bits + added.start_ns, true, period_length(added));
            assert_int_equal(period_set_overlap(&set, asked), count_set(bits, asked));
        }
        for (size_t i = 1; i < set.periods.count; i++)
            assert_true(set.periods.items[i - 1].end_ns < set.periods.items[i].start_ns);
    }
}

RUN_TESTS(cmocka_unit_test(agrees_with_a_bitmap))
