// SPDX-License-Identifier: BSD-2-Clause
/* Tests the daemon's Prometheus metrics. */
#include "unit.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/intern.h"
#include "base/text.h"
#include "daemon/metrics/metrics.h"

DEFINE_GUARD(struct metrics *, metrics_destroy)
#define AUTO_METRICS CLEANUP(metrics_destroy_indirect)

#define ABSENT (-1.0)
#define MAX_SERIES 64
#define LINES_OF_A_JOB 73 /* the maximum that docs/reference/fleet.md gives */
#define OTHER_LINES 128

static time_t now_s = 1;
static const struct job_owner unknown;

/* Replaces libc's clock, so that the tests control the time. */
int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-*) */
{
    *now = (struct timespec){.tv_sec = now_s};
    return 0;
}

static char *text_of(struct metrics *metrics)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    metrics_write(metrics, out);
    fclose(out);
    return text;
}

static void expect(struct metrics *metrics, const char *series, double wanted)
{
    AUTO_FREE char *text = text_of(metrics), *start = format_string("\nstallplane_%s ", series);
    const char *line = strstr(text, start);
    double found = line ? strtod(line + strlen(start), NULL) : ABSENT;

    if (found != wanted)
        fail_msg("%s is %g, not %g", series, found, wanted);
}

static void a_new_job_has_every_cause_and_no_gpu(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *job = metrics_add_process(metrics, "a", 3, &unknown);

    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"network\"}", 0);
    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"unknown\"}", 0);
    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"compute\"}", ABSENT);
    expect(metrics, "gpu_idle_seconds_total{job_name=\"a\",rank=\"3\"}", ABSENT);
    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"compile\"}", 0);
    expect(metrics, "between_steps_seconds_total{job_name=\"a\",rank=\"3\"}", 0);
    expect(metrics, "lost_events_total", 0);
    metrics_add_gpu_time(job, SECOND, 0);
    metrics_add_stall(job, CATEGORY_NETWORK, 1500 * MILLISECOND);
    metrics_add_stall(job, CATEGORY_COMPUTE, SECOND);
    expect(metrics, "gpu_idle_seconds_total{job_name=\"a\",rank=\"3\"}", 0);
    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"network\"}", 1.5);
    expect(metrics, "stall_seconds_total{job_name=\"a\",rank=\"3\",cause=\"unknown\"}", 1);
}

static void a_bucket_includes_its_bound(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *job = metrics_add_process(metrics, "a", -1, &unknown);

    metrics_add_step(job, 100 * MILLISECOND);
    metrics_add_step(job, 100 * MILLISECOND + 1);
    metrics_add_step(job, 3600 * SECOND);
    expect(metrics, "step_duration_seconds_bucket{job_name=\"a\",le=\"0.075\"}", 0);
    expect(metrics, "step_duration_seconds_bucket{job_name=\"a\",le=\"0.1\"}", 1);
    expect(metrics, "step_duration_seconds_bucket{job_name=\"a\",le=\"300\"}", 2);
    expect(metrics, "step_duration_seconds_bucket{job_name=\"a\",le=\"+Inf\"}", 3);
    expect(metrics, "step_duration_seconds_count{job_name=\"a\"}", 3);
    expect(metrics, "step_duration_seconds_sum{job_name=\"a\"}", 3600.200000001);
}

static void jobs_of_one_name_share_a_series_that_outlives_them(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *first = metrics_add_process(metrics, "a", -1, &unknown);
    struct process_metrics *second = metrics_add_process(metrics, "a", -1, &unknown);

    metrics_add_step(first, SECOND);
    metrics_add_step(second, SECOND);
    metrics_set_hung(first, true);
    metrics_set_hung(first, true);
    metrics_set_hung(second, false);
    expect(metrics, "jobs{job_name=\"a\"}", 2);
    expect(metrics, "hung_jobs{job_name=\"a\"}", 1);
    metrics_remove_process(metrics, first);
    now_s += 1000;
    expect(metrics, "hung_jobs{job_name=\"a\"}", 0);
    metrics_remove_process(metrics, second);
    now_s += 179;
    expect(metrics, "jobs{job_name=\"a\"}", 0);
    expect(metrics, "step_duration_seconds_count{job_name=\"a\"}", 2);
    now_s += 2;
    expect(metrics, "jobs{job_name=\"a\"}", ABSENT);
}

static void a_verdict_stands_until_the_next_or_the_jobs_end(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *first = metrics_add_process(metrics, "a", -1, &unknown);
    struct process_metrics *second = metrics_add_process(metrics, "a", -1, &unknown);

    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"ok\"}", 0);
    expect(metrics, "lost_ratio{job_name=\"a\"}", ABSENT);
    metrics_set_verdict(first, VERDICT_SLOW, 0.5);
    metrics_set_verdict(second, VERDICT_OK, 0.125);
    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"slow\"}", 1);
    expect(metrics, "lost_ratio{job_name=\"a\"}", 0.5);
    metrics_set_hung(second, true);
    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"hang\"}", 1);
    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"ok\"}", 0);
    metrics_set_hung(second, false);
    metrics_remove_process(metrics, first);
    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"ok\"}", 1);
    expect(metrics, "jobs_by_verdict{job_name=\"a\",verdict=\"slow\"}", 0);
    expect(metrics, "lost_ratio{job_name=\"a\"}", 0.125);
}

static void only_running_jobs_cause_an_overflow(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *first = metrics_add_process(metrics, "a", 0, &unknown);

    for (int rank = 1; rank < MAX_SERIES; rank++)
        metrics_add_process(metrics, "a", rank, &unknown);
    metrics_remove_process(metrics, first);
    metrics_add_process(metrics, "b", -1, &unknown);
    metrics_add_process(metrics, "c", -1, &unknown);
    metrics_add_process(metrics, "(other)", -1, &unknown);
    expect(metrics, "jobs{job_name=\"a\",rank=\"0\"}", ABSENT);
    expect(metrics, "jobs{job_name=\"b\"}", 1);
    expect(metrics, "jobs{job_name=\"c\"}", ABSENT);
    expect(metrics, "jobs{job_name=\"(other)\"}", 2);
}

static void owners_are_kept_apart_within_the_same_bound(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct job_owner in_pod = {.user = "0", .k8s_namespace = "vision", .k8s_pod = "w\"0"};

    metrics_add_process(metrics, "a", 1, &in_pod);
    for (int job = 0; job < MAX_SERIES + 2; job++) {
        struct job_owner owner = {.user = "alice"};

        snprintf(owner.slurm_job, sizeof(owner.slurm_job), "%d", job);
        metrics_add_process(metrics, "a", -1, &owner);
    }
    expect(metrics,
           "jobs{job_name=\"a\",rank=\"1\",user=\"0\",k8s_namespace=\"vision\",k8s_pod=\"w\\\"0\"}",
           1);
    expect(metrics, "jobs{job_name=\"a\",user=\"alice\",slurm_job=\"7\"}", 1);
    expect(metrics, "jobs{job_name=\"(other)\"}", 3);
}

static void users_text_stays_in_its_label(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();

    metrics_add_process(metrics, "\"} 1\n\\\xff\xc3\xa9", -1, &unknown);
    expect(metrics, "jobs{job_name=\"\\\"} 1\\\\x0a\\\\\\\\xff\xc3\xa9\"}", 1);
}

static char *draw_name(uint64_t *seed)
{
    static const char *const pieces[] = {"a", "\"", "\\", "\n", "\xff", "\\xff", "\xc3\xa9", "}"};
    char *name = copy_string("");

    for (uint64_t count = draw_below(seed, 8) ? draw_below(seed, 4) : 200; count; count--)
        text_append(&name, "", pieces[draw_below(seed, ARRAY_LENGTH(pieces))]);
    return name;
}

/* Prometheus rejects a whole scrape if any series appears twice. */
static void expect_bounded_and_distinct(struct metrics *metrics, size_t running)
{
    CLEANUP(string_pool_deinit) struct string_pool seen = {0};
    AUTO_FREE char *text = text_of(metrics);
    size_t series = 0, counted = 0;

    for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
        char *value = strrchr(line, ' ');

        *value++ = '\0';
        assert_null(intern_lookup(&seen, line));
        intern_id(&seen, line);
        series += starts_with(line, "stallplane_jobs{");
        counted += starts_with(line, "stallplane_jobs{") ? strtoul(value, NULL, 10) : 0;
    }
    assert_in_range(series, 0, MAX_SERIES + 1);
    assert_in_range(seen.strings.count, 0, (MAX_SERIES + 1) * LINES_OF_A_JOB + OTHER_LINES);
    assert_int_equal(counted, running);
}

static void an_exited_job_and_a_silent_monitor_are_not_counted(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();

    metrics_add_process(metrics, "a", -1, &unknown);
    metrics_set_exited(metrics_add_process(metrics, "a", -1, &unknown));
    expect(metrics, "jobs{job_name=\"a\"}", 1);
    expect(metrics, "watching", 0);
    metrics_daemon_stats(metrics)->monitor_last_batch_ns = monotonic_ns();
    now_s += 9;
    expect(metrics, "watching", 1);
    now_s += 1;
    expect(metrics, "watching", 0);
}

static const struct gpu_health_record hot_gpu = {
    .uuid = "GPU-a",
    .index = 3,
    .known = UINT32_MAX,
    .clock_mhz = 900,
    .throttles = THROTTLE_HEAT,
    .busy_percent = 98,
    .power_w = 400,
    .temperature_c = 91,
    .pcie_width = 8,
    .max_pcie_width = 16,
    .pids = "7 8",
};
static const struct gpu_health_record hot_gpus_xid = {.uuid = "GPU-a", .index = 3, .xid = 79};

static void a_gpu_has_only_figures_that_were_read_lately(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();

    metrics_add_gpu_reading(metrics, &hot_gpu);
    metrics_add_gpu_reading(metrics, &hot_gpus_xid);
    metrics_add_gpu_reading(metrics, &(struct gpu_health_record){.uuid = "GPU-b", .clock_mhz = 5});
    expect(metrics, "gpu_clock_hertz{gpu=\"3\",uuid=\"GPU-a\"}", 900e6);
    expect(metrics, "gpu_pcie_width_ratio{gpu=\"3\",uuid=\"GPU-a\"}", 0.5);
    expect(metrics, "gpu_processes{gpu=\"3\",uuid=\"GPU-a\"}", 2);
    expect(metrics, "gpu_throttled{gpu=\"3\",uuid=\"GPU-a\",reason=\"heat\"}", 1);
    expect(metrics, "gpu_throttled{gpu=\"3\",uuid=\"GPU-a\",reason=\"power_cap\"}", 0);
    expect(metrics, "gpu_clock_hertz{gpu=\"0\",uuid=\"GPU-b\"}", 5e6);
    expect(metrics, "gpu_busy_ratio{gpu=\"0\",uuid=\"GPU-b\"}", ABSENT);
    now_s += 10;
    expect(metrics, "gpu_clock_hertz{gpu=\"3\",uuid=\"GPU-a\"}", ABSENT);
    expect(metrics, "gpu_xid_errors_total{gpu=\"3\",uuid=\"GPU-a\"}", 1);
    expect(metrics, "gpu_last_xid{gpu=\"3\",uuid=\"GPU-a\"}", 79);
}

static void series_stay_bounded_as_jobs_start_and_end(void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_create();
    struct process_metrics *jobs[200] = {0};
    uint64_t seed = 1;
    size_t running = 0;

    for (int turn = 1; turn <= 2000; turn++, now_s++) {
        struct process_metrics **job = &jobs[draw_below(&seed, ARRAY_LENGTH(jobs))];
        AUTO_FREE char *name = draw_name(&seed);

        if (*job) {
            metrics_remove_process(metrics, take(*job));
            running--;
        } else {
            *job = metrics_add_process(metrics, name, (int64_t)draw_below(&seed, 3) - 1, &unknown);
            metrics_add_step(*job, draw_below(&seed, SECOND));
            metrics_add_gpu_time(*job, SECOND, MILLISECOND);
            metrics_set_verdict(*job, VERDICT_SLOW, 0.5);
            running++;
        }
        metrics_add_loss(metrics, name, 1);
        if (turn % 200 == 0)
            expect_bounded_and_distinct(metrics, running);
    }
    expect(metrics, "lost_events_total", 2000);

    /* tests/offline/test_deploy.py checks this output with promtool. */
    const char *path = getenv("METRICS_TEXT_PATH");
    AUTO_FCLOSE FILE *out = path ? fopen(path, "we") : NULL;

    metrics_add_gpu_reading(metrics, &hot_gpu);
    metrics_add_gpu_reading(metrics, &hot_gpus_xid);
    if (out)
        metrics_write(metrics, out);
}

RUN_TESTS(cmocka_unit_test(a_new_job_has_every_cause_and_no_gpu),
          cmocka_unit_test(a_bucket_includes_its_bound),
          cmocka_unit_test(jobs_of_one_name_share_a_series_that_outlives_them),
          cmocka_unit_test(a_verdict_stands_until_the_next_or_the_jobs_end),
          cmocka_unit_test(only_running_jobs_cause_an_overflow),
          cmocka_unit_test(owners_are_kept_apart_within_the_same_bound),
          cmocka_unit_test(users_text_stays_in_its_label),
          cmocka_unit_test(an_exited_job_and_a_silent_monitor_are_not_counted),
          cmocka_unit_test(a_gpu_has_only_figures_that_were_read_lately),
          cmocka_unit_test(series_stay_bounded_as_jobs_start_and_end))
