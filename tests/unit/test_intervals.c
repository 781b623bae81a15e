// SPDX-License-Identifier: BSD-2-Clause
/* Packing a thread's intervals loses nothing. */
#include "unit.h"

#include "analyze/window/intervals.h"

/* Reason numbers wrap round, so start just before they do. */
#define OLDEST_REASON (UINT32_MAX - 50)

static struct past_interval random_interval(uint64_t *seed, uint64_t previous_end_ns)
{
    uint64_t start_ns = previous_end_ns + (draw_below(seed, 4) ? 0 : draw_below(seed, SECOND));
    uint64_t length_ns = 1 + draw_below(seed, UINT64_C(1) << draw_below(seed, 40));
    bool has_reason = draw_below(seed, 2);

    return (struct past_interval){
        .period = {start_ns, start_ns + length_ns},
        .state = (uint8_t)draw_below(seed, 4),
        .kind = (uint8_t)draw(seed),
        .woken_by = (uint8_t)draw_below(seed, 4),
        .is_throttled = draw_below(seed, 2),
        .has_reason = has_reason,
        .reason = has_reason ? OLDEST_REASON + (uint32_t)draw_below(seed, 300) : 0,
    };
}

static void assert_same(const struct past_interval *a, const struct past_interval *b)
{
    assert_memory_equal(&a->period, &b->period, sizeof(a->period));
    assert_true(a->state == b->state && a->kind == b->kind && a->woken_by == b->woken_by);
    assert_true(a->is_throttled == b->is_throttled && a->has_reason == b->has_reason);
    assert_int_equal(a->reason, b->reason);
}

static void unpacking_gives_back_every_interval_that_was_not_forgotten(void **state)
{
    for (uint64_t round = 0; round < 200; round++) {
        struct past_interval all[400];
        struct packed_intervals packed = {0};
        interval_list list = {0};
        uint64_t seed = round;
        size_t packed_count = 0;

        for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
            all[i] = random_interval(&seed, i ? all[i - 1].period.end_ns : SECOND);
            vector_push(&list, all[i]);
            if (draw_below(&seed, 40))
                continue;
            size_t count = 1 + draw_below(&seed, list.count);

            intervals_pack(&list, count, OLDEST_REASON, &packed);
            packed_count += count;
        }
        size_t forgotten = draw_below(&seed, packed_count + 1);

        packed_intervals_forget_before(&packed, forgotten ? all[forgotten - 1].period.end_ns : 0);
        intervals_unpack(&packed, &list);
        assert_int_equal(list.count, ARRAY_LENGTH(all) - forgotten);
        for (size_t i = 0; i < list.count; i++)
            assert_same(&list.items[i], &all[forgotten + i]);
        vector_deinit(&list);
    }
}

RUN_TESTS(cmocka_unit_test(unpacking_gives_back_every_interval_that_was_not_forgotten))
