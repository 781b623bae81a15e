// SPDX-License-Identifier: BSD-2-Clause
/* Invariants of the analysis. tests/scenarios has its expected results for particular jobs. */
#include "unit.h"

#include "analyze/analysis.h"

#define TID 7
#define STEP_NS (10 * MILLISECOND)
#define INPUT_NS (3 * MILLISECOND)

size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

struct seen {
    size_t steps;
    struct step last;
    uint64_t categories_ns[CATEGORY_COUNT];
};

/* The segments must cover the step with no gaps, and the categories must sum to its length. */
static void check_categories(const struct step *step, const struct step_detail *detail)
{
    uint64_t length_ns = period_length(step->period), left_ns = length_ns;
    uint64_t reached_ns = step->period.start_ns;

    assert_true(length_ns > 0);
    for (size_t category = 0; category < CATEGORY_COUNT; category++) {
        assert_true(step->categories_ns[category] <= left_ns);
        left_ns -= step->categories_ns[category];
    }
    assert_int_equal(left_ns, 0);
    for (size_t i = detail->gap_segments; i < detail->segments.count; i++) {
        assert_int_equal(detail->segments.items[i].period.start_ns, reached_ns);
        assert_true(detail->segments.items[i].period.end_ns >= reached_ns);
        reached_ns = detail->segments.items[i].period.end_ns;
    }
    assert_int_equal(reached_ns, step->period.end_ns);
}

static void check_step(void *context, const struct loop *loop, const struct step *step,
                       const struct step_detail *detail)
{
    struct seen *seen = context;
    uint64_t length_ns = period_length(step->period), input_ns = 0, work_ns = 0, waits_ns = 0;

    for (size_t state = 0; state < THREAD_STATES; state++) {
        input_ns += step->input_state_ns[state];
        work_ns += step->work_state_ns[state];
    }
    vector_for_each (wait, &detail->waits)
        waits_ns += wait->blocked_ns;
    check_categories(step, detail);
    assert_true(input_ns <= step->input_ns && work_ns <= length_ns - step->input_ns);
    assert_int_equal(waits_ns,
                     step->input_state_ns[STATE_BLOCKED] + step->work_state_ns[STATE_BLOCKED]);
    assert_true(step->gpu.busy_ns + step->gpu.starved_ns <= length_ns);
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        seen->categories_ns[category] += step->categories_ns[category];
    seen->last = *step;
    seen->steps++;
}

static struct record mark(uint64_t time_ns, enum mark_kind kind, const char *name)
{
    return (struct record){RECORD_MARK, time_ns,
                           .mark = {TID, TID, SOURCE_PYTORCH, kind, .name = name}};
}

#define STEP_RECORDS 6

/* Adds a step that waits for its batch, launches one kernel, and computes. */
static void make_step(uint32_t index, struct record *out)
{
    uint64_t start_ns = SECOND + index * STEP_NS, ready_ns = start_ns + INPUT_NS;

    out[0] = mark(start_ns, MARK_PUSH, "enumerate(DataLoader)#Iter.__next__");
    out[1] = (struct record){RECORD_CYCLE, ready_ns,
                             .cycle = {TID, 0, STEP_NS - INPUT_NS, INPUT_NS, .syscall = "poll"}};
    out[2] = mark(ready_ns, MARK_POP, NULL);
    out[3] = (struct record){RECORD_GPU_CALL, ready_ns + 1000, .gpu_call = {TID, TID, index + 1}};
    out[4] = mark(ready_ns + 2000, MARK_BACKWARD, NULL);
    out[5] = (struct record){RECORD_GPU_OP, ready_ns + 5 * MILLISECOND,
                             .gpu_op = {TID, index + 1, .duration_ns = 4 * MILLISECOND}};
}

static void push_steps(struct analysis *analysis, uint32_t first, uint32_t count, bool has_gpu)
{
    for (uint32_t index = first; index < first + count; index++) {
        struct record records[STEP_RECORDS];

        make_step(index, records);
        for (size_t i = 0; i < STEP_RECORDS; i++)
            if (has_gpu || records[i].kind == RECORD_MARK || records[i].kind == RECORD_CYCLE)
                analysis_push(analysis, &records[i]);
    }
}

static void steps_are_yielded_as_they_complete(void **state)
{
    struct seen seen = {0};
    struct analysis *analysis = analysis_create(check_step, &seen);

    for (uint32_t index = 0; index < 100; index++) {
        push_steps(analysis, index, 1, false);
        assert_true(seen.steps + 2 >= index + 1);
    }
    assert_int_equal(seen.last.input_ns, INPUT_NS);
    assert_int_equal(seen.last.categories_ns[CATEGORY_COMPUTE], STEP_NS - INPUT_NS);
    analysis_destroy(analysis);
}

static void memory_is_flat_in_the_number_of_steps(void **state)
{
    struct seen seen = {0};
    struct analysis *analysis = analysis_create(check_step, &seen);

    push_steps(analysis, 0, 5000, true);
    size_t early_bytes = allocated_bytes();
    push_steps(analysis, 5000, 45000, true);
    assert_true(allocated_bytes() < early_bytes + early_bytes / 4);
    assert_true(seen.steps > 49500);
    assert_int_equal(seen.categories_ns[CATEGORY_UNKNOWN], 0);
    assert_int_equal(seen.last.gpu.kernel_ns, 4 * MILLISECOND);
    analysis_destroy(analysis);
}

/* More intervals than the window holds, all in one step. */
static void a_long_step_in_a_storm_keeps_its_causes(void **state)
{
    enum {
        SECONDS = 12,
        CYCLE_NS = 20000
    };
    struct seen seen = {0};
    struct analysis *analysis = analysis_create(check_step, &seen);
    struct record step = {RECORD_MARK, SECOND, .mark = {TID, TID, SOURCE_API, MARK_STEP_BEGIN}};

    analysis_push(analysis, &step);
    while (step.time_ns < (1 + SECONDS) * SECOND) {
        step.time_ns += CYCLE_NS;
        analysis_push(analysis,
                      &(struct record){RECORD_CYCLE, step.time_ns,
                                       .cycle = {TID, 0, CYCLE_NS / 4, CYCLE_NS - CYCLE_NS / 4,
                                                 .syscall = "nanosleep"}});
    }
    step.mark.kind = MARK_STEP_END;
    analysis_push(analysis, &step);
    analysis_finish(analysis);
    assert_int_equal(seen.categories_ns[CATEGORY_UNKNOWN], 0);
    assert_int_equal(seen.categories_ns[CATEGORY_SLEEP], SECONDS * SECOND / 4 * 3);
    assert_int_equal(seen.categories_ns[CATEGORY_COMPUTE], SECONDS * SECOND / 4);
    analysis_destroy(analysis);
}

/* Moves one record in ten slightly out of order, and drops one in ten. */
static void push_shuffled(struct analysis *analysis, struct record *records, size_t count,
                          uint64_t *seed)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = min_u64(i + draw_below(seed, 8), count - 1);
        struct record record = records[draw_below(seed, 10) ? (other = i) : other];

        records[other] = records[i];
        if (draw_below(seed, 10))
            analysis_push(analysis, &record);
    }
}

static void categories_sum_with_records_dropped_and_reordered(void **state)
{
    enum {
        STEPS = 60,
        RECORDS = STEPS * STEP_RECORDS
    };

    for (uint64_t round = 0, seed = 4; round < 300; round++) {
        struct seen seen = {0};
        struct analysis *analysis = analysis_create(check_step, &seen);
        struct record records[RECORDS];

        for (uint32_t index = 0; index < STEPS; index++)
            make_step(index, &records[(size_t)index * STEP_RECORDS]);
        push_shuffled(analysis, records, RECORDS, &seed);
        analysis_finish(analysis);
        assert_in_range(seen.steps, STEPS / 3, STEPS);
        analysis_destroy(analysis);
    }
}

static void any_marks_give_valid_steps(void **state)
{
    static const char *const names[] = {NULL, "step 3", "enumerate(DataLoader)#",
                                        "Optimizer.step#SGD"};
    struct seen seen = {0};

    for (uint64_t round = 0, seed = 5, time_ns = 0; round < 300; round++) {
        struct analysis *analysis = analysis_create(check_step, &seen);

        for (int i = 0; i < 600; i++) {
            uint32_t tid = 1 + (uint32_t)draw_below(&seed, 2);

            time_ns += draw_below(&seed, 3) * draw_below(&seed, 20 * MILLISECOND);
            struct record record = {RECORD_MARK, time_ns,
                                    .mark = {tid, 1, draw_below(&seed, 4), draw_below(&seed, 14),
                                             draw_below(&seed, 2), (int64_t)draw_below(&seed, 2),
                                             names[draw_below(&seed, ARRAY_LENGTH(names))]}};
            if (i % 4 == 0)
                record = (struct record){RECORD_CYCLE, time_ns,
                                         .cycle = {tid, 0, draw_below(&seed, 30 * MILLISECOND),
                                                   draw_below(&seed, 30 * MILLISECOND), 1000}};
            analysis_push(analysis, &record);
        }
        analysis_push(analysis, &(struct record){RECORD_STOP, time_ns, .stop = {round % 2}});
        analysis_finish(analysis);
        analysis_destroy(analysis);
    }
    assert_true(seen.steps > 1000);
}

#define PIPELINE_THREADS 5

static const char *draw_name(uint64_t *seed, const char *const *names, size_t count)
{
    return names[draw_below(seed, count)];
}

#define DRAW_NAME(seed, ...)                                                                       \
    draw_name(seed, (const char *const[]){__VA_ARGS__},                                            \
              ARRAY_LENGTH(((const char *const[]){__VA_ARGS__})))

/* Any thread may wait for anything, be woken by any other, and have any stack. */
static struct record draw_record(uint64_t *seed, uint64_t time_ns, uint64_t *known_ns)
{
    uint32_t tid = TID + (uint32_t)draw_below(seed, PIPELINE_THREADS);
    uint32_t other = TID + (uint32_t)draw_below(seed, PIPELINE_THREADS + 1);
    const char *syscall =
        DRAW_NAME(seed, NULL, "futex", "read", "poll", "write", "flock", "nanosleep");
    const char *resource = DRAW_NAME(seed, NULL, "pipe:[1]", "pipe:[1]", "GIL", "semaphore:[0x8]",
                                     "/data", "10.0.0.1:80", "unix:[pid 8]");
    uint64_t kind = draw_below(seed, 10), span_ns = time_ns - known_ns[tid - TID];

    if (kind == 0)
        return (struct record){
            RECORD_MARK, time_ns,
            .mark = {TID, TID, SOURCE_API, MARK_STEP_BEGIN + draw_below(seed, 4)}};
    if (kind < 4)
        return (struct record){
            RECORD_STACK, time_ns,
            .stack = {tid, draw_below(seed, 4), draw_below(seed, span_ns + 1),
                      DRAW_NAME(seed, NULL, "", "...", "save (a.py:1);main (a.py:9)",
                                "*feed (a.py:3);main (a.py:7)", "get (<lib>/queue.py:5);... (x)"),
                      NULL, draw_below(seed, 8), syscall, resource, .lap = draw_below(seed, 4)}};
    uint64_t running_ns = draw_below(seed, span_ns + 1);
    uint64_t blocked_ns = draw_below(seed, span_ns - running_ns + 1);

    known_ns[tid - TID] = time_ns;
    return (struct record){
        RECORD_CYCLE, time_ns,
        .cycle = {tid, 0, running_ns, blocked_ns, span_ns - running_ns - blocked_ns,
                  draw_below(seed, 2 * (uint64_t)CYCLE_STOPPED), draw_below(seed, 6) ?: WAKE_TASK,
                  other, syscall, resource, NULL, draw_below(seed, 2) * running_ns,
                  .rival = resource, .rival_tid = other}};
}

static void categories_sum_along_any_critical_path(void **state)
{
    enum {
        RECORDS = 1500
    };
    struct seen seen = {0};

    for (uint64_t round = 0, seed = 6; round < 200; round++) {
        struct analysis *analysis = analysis_create(check_step, &seen);
        AUTO_FREE struct record *records = allocate(RECORDS, sizeof(*records));
        uint64_t known_ns[PIPELINE_THREADS] = {0}, time_ns = 0;

        for (uint32_t i = 0; i < RECORDS; i++) {
            time_ns += draw_below(&seed, 3) * draw_below(&seed, 4 * MILLISECOND);
            records[i] = i < PIPELINE_THREADS
                             ? (struct record){RECORD_THREAD, time_ns,
                                               .thread = {TID + i, TID + i / 2 * 2, time_ns,
                                                          THREAD_FORK, TID}}
                             : draw_record(&seed, time_ns, known_ns);
        }
        push_shuffled(analysis, records, RECORDS, &seed);
        analysis_finish(analysis);
        analysis_destroy(analysis);
    }
    for (enum category category = 0; category <= CATEGORY_PAGE_FAULTS;
         category++) /* the rest need a GPU or ranks */
        assert_true(seen.categories_ns[category] || category == CATEGORY_GPU_BUSY ||
                    category == CATEGORY_HANDOFF);
}

RUN_TESTS(cmocka_unit_test(categories_sum_along_any_critical_path),
          cmocka_unit_test(steps_are_yielded_as_they_complete),
          cmocka_unit_test(memory_is_flat_in_the_number_of_steps),
          cmocka_unit_test(a_long_step_in_a_storm_keeps_its_causes),
          cmocka_unit_test(categories_sum_with_records_dropped_and_reordered),
          cmocka_unit_test(any_marks_give_valid_steps))
