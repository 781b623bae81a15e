// SPDX-License-Identifier: BSD-2-Clause
/* Samples a simulated thread as the sampler does, and compares the rebuilt cycles with the truth.
 */
#include "unit.h"

#include "collect/sampler/cycle_builder.h"

#define STEP_NS (100 * MICROSECOND)
#define TICK_NS (4 * MILLISECOND)
#define START_NS SECOND
#define SPAN_NS (4 * SECOND)

enum state {
    RUNNING,
    BLOCKED,
    RUNNABLE,
    STATES
};

struct simulation {
    uint64_t seed;
    uint64_t max_ns[STATES]; /* the longest stay in each state; 0 if it is never entered */
    enum state state;
    uint64_t now_ns, state_end_ns, next_reading_ns;
    uint64_t true_ns[STATES], built_ns[STATES];
    struct task_counters shown; /* what schedstat says now */
    struct reading last;
    struct cycle_builder builder;
    uint64_t built_until_ns;
};

static void add_cycle(void *context, const struct built_cycle *cycle)
{
    struct simulation *run = context;

    /* The cycles leave no gap, and do not overlap. */
    assert_int_equal(run->built_until_ns + cycle->running_ns + cycle->blocked_ns +
                         cycle->runnable_ns,
                     cycle->end_ns);
    run->built_until_ns = cycle->end_ns;
    run->built_ns[RUNNING] += cycle->running_ns;
    run->built_ns[BLOCKED] += cycle->blocked_ns;
    run->built_ns[RUNNABLE] += cycle->runnable_ns;
}

/* The kernel adds CPU time at ticks and switches, and a wait for a CPU only when it ends. */
static void advance(struct simulation *run)
{
    run->now_ns += STEP_NS;
    run->true_ns[run->state] += STEP_NS;
    if (run->now_ns % TICK_NS == 0 || run->now_ns >= run->state_end_ns)
        run->shown.run_ns = run->true_ns[RUNNING];
    if (run->now_ns < run->state_end_ns)
        return;
    do
        run->state = (run->state + 1) % STATES;
    while (!run->max_ns[run->state]);
    run->state_end_ns = run->now_ns + STEP_NS + draw_below(&run->seed, run->max_ns[run->state]);
    if (run->state == RUNNING) {
        run->shown.queued_ns = run->true_ns[RUNNABLE];
        run->shown.runs++;
    }
}

static void take_reading(struct simulation *run)
{
    run->next_reading_ns = run->now_ns + 3 * MILLISECOND + draw_below(&run->seed, 10 * MILLISECOND);
    if (run->last.is_blocked && run->shown.runs == run->last.counters.runs) {
        cycle_builder_still_blocked(&run->builder, run->now_ns);
        return;
    }
    run->last = (struct reading){
        .time_ns = run->now_ns, .counters = run->shown, .is_blocked = run->state == BLOCKED};
    cycle_builder_add(&run->builder, &run->last);
}

static void simulate(struct simulation *run)
{
    struct built_cycle open;

    run->now_ns = run->built_until_ns = run->last.time_ns = START_NS;
    cycle_builder_init(&run->builder, &run->last, add_cycle, run);
    while (run->now_ns < START_NS + SPAN_NS || run->state != RUNNING) {
        advance(run);
        if (run->now_ns >= run->next_reading_ns)
            take_reading(run);
    }
    take_reading(run);
    if (cycle_builder_flush(&run->builder, &open))
        add_cycle(run, &open);
    assert_int_equal(run->built_until_ns, run->now_ns);
    cycle_builder_deinit(&run->builder);
}

static void each_state_gets_its_true_time(void **state)
{
    static const uint64_t stays_ns[] = {MILLISECOND, 8 * MILLISECOND, 80 * MILLISECOND};

    for (uint64_t seed = 1; seed <= 120; seed++) {
        struct simulation run = {.seed = seed};

        for (size_t i = 0; i < STATES; i++)
            run.max_ns[i] = stays_ns[draw_below(&run.seed, ARRAY_LENGTH(stays_ns))];
        if (seed % 3)
            run.max_ns[seed % 3] = 0;
        simulate(&run);
        for (size_t i = 0; i < STATES; i++)
            assert_in_range(run.built_ns[i], sub_sat(run.true_ns[i], SPAN_NS / 50),
                            run.true_ns[i] + SPAN_NS / 50);
    }
}

/* The totals of a thread that is not blocked lag behind, which must not be taken for a wait. */
static void a_thread_that_never_blocks_gets_almost_no_blocked_time(void **state)
{
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct simulation run = {
            .seed = seed,
            .max_ns = {[RUNNING] = 12 * MILLISECOND, [RUNNABLE] = seed * 2 * MILLISECOND},
        };

        simulate(&run);
        assert_in_range(run.built_ns[BLOCKED], 0, SPAN_NS / 100);
    }
}

RUN_TESTS(cmocka_unit_test(each_state_gets_its_true_time),
          cmocka_unit_test(a_thread_that_never_blocks_gets_almost_no_blocked_time))
