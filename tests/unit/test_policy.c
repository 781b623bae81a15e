// SPDX-License-Identifier: BSD-2-Clause
/* Tests the daemon's baseline, capture policy, CPU budget and stall estimates. */
#include "unit.h"

#include "daemon/monitor/stall_estimator.h"
#include "policy/policy.h"

#define MINUTE (60 * SECOND)
#define BIT(reason) (1U << (reason))

/* Adds steps until a window is full. Each step is `input_ms` of input and `work_ms` of work. */
static struct step_window train(struct step_baseline *baseline, uint64_t *now_ns, uint64_t input_ms,
                                uint64_t work_ms)
{
    while (!step_baseline_window_is_full(baseline)) {
        struct period step = {*now_ns, *now_ns + (input_ms + work_ms) * MILLISECOND};

        step_window_add_step(&baseline->open, step, input_ms * MILLISECOND);
        *now_ns = step.end_ns;
    }
    return step_baseline_close_window(baseline, 2);
}

static void steps_that_only_jitter_are_never_slow(void **state)
{
    for (uint64_t trial = 0; trial < 50; trial++) {
        uint64_t seed = trial, now_ns = SECOND, typical_ms = 2 + draw_below(&seed, 3000);
        struct step_baseline baseline = {0};

        for (int i = 0; i < 400; i++)
            assert_false(
                train(&baseline, &now_ns, 0, typical_ms + draw_below(&seed, typical_ms * 3 / 4))
                    .is_slow);
    }
}

static void a_slowdown_is_slow_until_it_becomes_the_baseline(void **state)
{
    struct step_baseline baseline = {0};
    uint64_t now_ns = SECOND;

    assert_false(train(&baseline, &now_ns, 0, 50).is_slow);
    for (int i = 0; i < BASELINE_WINDOWS; i++)
        train(&baseline, &now_ns, 0, 50);
    for (int i = 0; i <= BASELINE_WINDOWS / 2; i++) {
        struct step_window window = train(&baseline, &now_ns, 100, 150);

        assert_true(window.is_slow);
        assert_int_equal(window.extra_work_ns, window.steps * 100 * MILLISECOND);
    }
    assert_false(train(&baseline, &now_ns, 100, 150).is_slow);
}

static void the_schedule_keeps_within_its_jitter(void **state)
{
    const struct policy_settings settings = policy_default_settings();
    struct policy_state policy_state = {0};
    uint64_t seed = 1, last_ns = 0, min_ns = UINT64_MAX, max_ns = 0;

    for (uint64_t now_ns = SECOND; now_ns < 1440 * MINUTE; now_ns += SECOND) {
        if (!policy_check_triggers(&settings, &policy_state, &(struct step_baseline){0}, now_ns))
            continue;
        policy_on_capture_begin(&settings, &policy_state, now_ns,
                                (double)draw_below(&seed, 1001) / 1000);
        min_ns = min_u64(min_ns, now_ns - last_ns);
        max_ns = max_u64(max_ns, now_ns - last_ns);
        last_ns = now_ns;
    }
    assert_in_range(min_ns, 8 * MINUTE, 9 * MINUTE);
    assert_in_range(max_ns, 11 * MINUTE, 12 * MINUTE + SECOND);
}

static void a_new_job_triggers_once_after_its_first_steps(void **state)
{
    const struct policy_settings settings = policy_default_settings();
    struct policy_state policy_state = {0};

    for (policy_state.steps = 1; policy_state.steps < 20; policy_state.steps++)
        assert_int_equal(
            policy_check_triggers(&settings, &policy_state, &(struct step_baseline){0}, SECOND),
            policy_state.steps == settings.first_steps ? BIT(REASON_NEW_JOB) : 0);
}

static void a_silence_is_a_hang_once_and_only_after_ten_usual_steps(void **state)
{
    const struct policy_settings settings = policy_default_settings();
    struct policy_state policy_state = {.progress_ns = MINUTE, .is_established = true};
    struct step_baseline baseline = {.median_ns[BASELINE_LONGEST] = 3 * SECOND};

    for (uint64_t silence_s = 0; silence_s < 100; silence_s++)
        assert_int_equal(
            policy_check_triggers(&settings, &policy_state, &baseline, MINUTE + silence_s * SECOND),
            silence_s == 30 ? BIT(REASON_HANG) : 0);
}

static void the_cooldown_holds_back_only_the_same_reason(void **state)
{
    const struct policy_settings settings = policy_default_settings();
    uint64_t cooldown_end_ns = MINUTE + settings.capture_ns + settings.cooldown_ns;
    struct policy_state policy_state = {0};

    assert_true(policy_request_capture(&policy_state, REASON_SLOW_STEP, MINUTE, MINUTE));
    policy_on_capture_begin(&settings, &policy_state, MINUTE, 0.5);
    assert_false(policy_request_capture(&policy_state, REASON_SLOW_STEP, cooldown_end_ns - 1,
                                        cooldown_end_ns - 1));
    assert_true(policy_request_capture(&policy_state, REASON_HANG, cooldown_end_ns - 1,
                                       cooldown_end_ns - 1));
    assert_true(
        policy_request_capture(&policy_state, REASON_SLOW_STEP, cooldown_end_ns, cooldown_end_ns));
    assert_int_equal(policy_state.reason, REASON_HANG);
}

/* Simulates a daemon that obeys the budget, with random costs for the monitor and each capture. */
static void a_day_costs_no_more_than_the_budget(void **state)
{
    const uint64_t day_s = 86400, each_second_ns = 10 * MILLISECOND;

    for (uint64_t trial = 0; trial < 20; trial++) {
        uint64_t seed = trial, spent_ns = 0, monitored_s = 0;
        uint64_t monitor_ns = draw_below(&seed, 3 * each_second_ns);
        struct budget budget = {0};

        for (uint64_t second = 1; second <= day_s; second++) {
            budget_update(&budget, 0.01, second * SECOND, spent_ns);
            monitored_s += budget.backoff != BACKOFF_MONITOR_PAUSED;
            spent_ns += budget.backoff == BACKOFF_MONITOR_PAUSED ? 0 : monitor_ns;
            if (second % 15 == 0 && budget_allows(&budget, draw_below(&seed, CAPTURE_REASONS)))
                spent_ns += draw_below(&seed, SECOND);
        }
        assert_in_range(spent_ns, day_s * each_second_ns * 98 / 100,
                        day_s * each_second_ns * 102 / 100);
        assert_true(monitor_ns < each_second_ns ? monitored_s == day_s : monitored_s >= day_s / 3);
    }
}

static void add_up(void *context, enum category cause, uint64_t lost_ns)
{
    ((uint64_t *)context)[cause] += lost_ns;
}

static void add_window(struct stall_estimator *stall_estimator, struct step_window window)
{
    stall_estimator_defer(stall_estimator, &window);
    stall_estimator_flush(stall_estimator);
}

static void a_cause_stays_while_its_stall_profile_matches(void **state)
{
    uint64_t lost_ns[CATEGORY_COUNT] = {0}, now_ns = SECOND;
    CLEANUP(stall_estimator_deinit) struct stall_estimator stall_estimator = {add_up, lost_ns};
    struct step_baseline baseline = {0};
    struct process_result verdict = {0};

    for (int i = 0; i < 20; i++)
        add_window(&stall_estimator, train(&baseline, &now_ns, 1, 49));
    add_window(&stall_estimator, train(&baseline, &now_ns, 200, 50));
    assert_int_equal(lost_ns[CATEGORY_INPUT], 800 * MILLISECOND);

    verdict.whole = (struct stall_profile){train(&baseline, &now_ns, 200, 50)};
    verdict.whole.lost_ns[CATEGORY_NETWORK] = 800 * MILLISECOND;
    verdict.latest = verdict.whole;
    stall_estimator_defer(&stall_estimator, &verdict.whole.steps);
    stall_estimator_learn(&stall_estimator, &verdict, now_ns);
    add_window(&stall_estimator, train(&baseline, &now_ns, 200, 50));
    add_window(&stall_estimator, train(&baseline, &now_ns, 1, 49));
    add_window(&stall_estimator, train(&baseline, &now_ns, 0, 250));
    assert_int_equal(lost_ns[CATEGORY_NETWORK], 1600 * MILLISECOND);
    assert_int_equal(lost_ns[CATEGORY_INPUT], 800 * MILLISECOND);
    assert_int_equal(lost_ns[CATEGORY_UNKNOWN], MILLISECOND * 4 * ((50 - 49) + (250 - 49)));
}

static void a_hang_is_counted_once_while_it_lasts(void **state)
{
    uint64_t lost_ns[CATEGORY_COUNT] = {0}, now_ns = MINUTE;
    CLEANUP(stall_estimator_deinit) struct stall_estimator stall_estimator = {add_up, lost_ns};

    stall_estimator_learn(&stall_estimator,
                          &(struct process_result){.is_hung = true, .hang_cause = CATEGORY_LOCK},
                          now_ns);
    stall_estimator_extend_hang(&stall_estimator, now_ns + 20 * SECOND);
    assert_int_equal(lost_ns[CATEGORY_LOCK], 20 * SECOND);
    stall_estimator_extend_hang(&stall_estimator, now_ns + 30 * SECOND);
    add_window(&stall_estimator, train(&(struct step_baseline){0}, &now_ns, 30000, 0));
    assert_int_equal(lost_ns[CATEGORY_LOCK], 30 * SECOND);
    assert_int_equal(lost_ns[CATEGORY_INPUT], 0);
}

/* Eight GPUs produce about 7 MB a second. The capture begins just after a step does. */
static void a_capture_of_a_busy_job_holds_a_whole_step(void **state)
{
    const struct policy_settings settings = policy_default_settings();
    const uint64_t bytes_per_s = 7000000;

    for (uint64_t step_s = 1; step_s <= 35; step_s++) {
        uint64_t length_s =
            policy_capture_length_ns(&settings, REASON_SCHEDULE, step_s * SECOND) / SECOND;
        uint64_t second = 0, steps = 0;

        while (second < length_s && (second + 1) * bytes_per_s <= settings.max_capture_bytes &&
               !policy_should_stop_early(REASON_SCHEDULE, steps, second * bytes_per_s,
                                         settings.max_capture_bytes))
            steps = sub_sat(++second / step_s, 1);
        assert_in_range(steps, step_s <= 3 ? 3 : 1, 4);
    }
    assert_true(policy_capture_length_ns(&settings, REASON_SCHEDULE, MINUTE) > 2 * MINUTE);
    assert_int_equal(policy_capture_length_ns(&settings, REASON_HANG, MINUTE), MINUTE);
    assert_false(
        policy_should_stop_early(REASON_SCHEDULE, 1000, 15 << 20, settings.max_capture_bytes));
    assert_true(policy_should_stop_early(REASON_HANG, 0, 16 << 20, settings.max_capture_bytes));
}

RUN_TESTS(cmocka_unit_test(steps_that_only_jitter_are_never_slow),
          cmocka_unit_test(a_slowdown_is_slow_until_it_becomes_the_baseline),
          cmocka_unit_test(the_schedule_keeps_within_its_jitter),
          cmocka_unit_test(a_new_job_triggers_once_after_its_first_steps),
          cmocka_unit_test(a_silence_is_a_hang_once_and_only_after_ten_usual_steps),
          cmocka_unit_test(the_cooldown_holds_back_only_the_same_reason),
          cmocka_unit_test(a_capture_of_a_busy_job_holds_a_whole_step),
          cmocka_unit_test(a_day_costs_no_more_than_the_budget),
          cmocka_unit_test(a_cause_stays_while_its_stall_profile_matches),
          cmocka_unit_test(a_hang_is_counted_once_while_it_lasts))
