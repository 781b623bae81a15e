// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests `diff`: its confidence intervals, on simulated runs with known means, and its matching of
 * names.
 */
#include "unit.h"

#include <math.h>
#include <stdio.h>

#include "analyze/diff/stable_names.h"
#include "analyze/diff/statistics.h"

#define TRIALS 1000

/* A step is 1 on average, before bursts and stalls. */
struct job {
    const char *name;
    double spread; /* standard deviation of the logarithm of a step's time */
    double memory; /* correlation with the previous step */
    size_t period; /* steps between bursts */
    double burst;
    double stall_chance;      /* a stall lasts 10 steps on average */
    bool is_fixed;            /* the bursts come at the same steps in every run */
    bool outlasts_short_runs; /* 49 steps may show too little of its noise */
};

static const struct job jobs[] = {
    {"independent", 0.1},
    {"autocorrelated", 0.1, 0.5},
    {"drifting", 0.1, 0.9, .outlasts_short_runs = true},
    {"heavy-tailed", 1},
    {"four workers", 0.1, 0, 4, 8},
    {"checkpoints", 0.1, 0, 25, 20},
    {"same checkpoints", 0.1, 0, 25, 20, .is_fixed = true},
    {"chance stalls", 0.1, .stall_chance = 0.02, .outlasts_short_runs = true},
    {"all at once", 0.5, 0.5, 8, 4, 0.02},
};

static double uniform(uint64_t *seed)
{
    return ((double)(draw(seed) >> 11) + 0.5) / (double)(UINT64_C(1) << 53);
}

static double normal(uint64_t *seed)
{
    double radius = sqrt(-2 * log(uniform(seed)));

    return radius * cos(2 * M_PI * uniform(seed));
}

static double true_mean(const struct job *job)
{
    return 1 + (job->period ? job->burst / (double)job->period : 0) + 10 * job->stall_chance;
}

static struct series simulate(const struct job *job, const struct series_weights *weights,
                              size_t steps, double scale, uint64_t *seed)
{
    struct series series = {{0}};
    size_t phase = job->is_fixed ? 12 : draw_below(seed, job->period ?: 1);
    double level = normal(seed);

    for (size_t i = 0; i < steps; i++) {
        level = job->memory * level + sqrt(1 - job->memory * job->memory) * normal(seed);
        double step = exp(job->spread * level - job->spread * job->spread / 2);

        step += job->period && i % job->period == phase ? job->burst : 0;
        step += uniform(seed) < job->stall_chance ? -10 * log(uniform(seed)) : 0;
        series_add(&series, &weights[i], scale * step);
    }
    return series;
}

static bool covers(struct estimate estimate, double truth)
{
    return estimate.low <= truth && truth <= estimate.high;
}

struct rates {
    double growth_covered;
    double difference_covered;
    double found;
};

/* Simulates pairs of runs in which AFTER's steps take 1.5 times as long. */
static struct rates try_job(const struct job *job, size_t steps)
{
    AUTO_FREE struct series_weights *weights = allocate(steps, sizeof(*weights));
    struct rates rates = {0};
    uint64_t seed = steps;

    for (size_t i = 0; i < steps; i++)
        weights[i] = series_weights_of(i, steps);
    for (int trial = 0; trial < TRIALS; trial++) {
        struct series before = simulate(job, weights, steps, 1, &seed);
        struct series after = simulate(job, weights, steps, 1.5, &seed);
        struct estimate growth = estimate_growth(&before, &after, steps);

        rates.growth_covered += covers(growth, 0.5) / (double)TRIALS;
        rates.difference_covered +=
            covers(estimate_difference(&before, &after, steps), true_mean(job) / 2) /
            (double)TRIALS;
        rates.found += (estimate_sign(growth) > 0) / (double)TRIALS;
    }
    printf("%-16s %4zu steps: covers growth %.3f, difference %.3f; finds it %.3f\n", job->name,
           steps, rates.growth_covered, rates.difference_covered, rates.found);
    return rates;
}

static void intervals_cover_the_truth(void **state)
{
    for (const struct job *job = jobs; job < jobs + ARRAY_LENGTH(jobs); job++) {
        struct rates few = try_job(job, 49), many = try_job(job, 299);

        assert_true(fmin(few.growth_covered, few.difference_covered) >=
                    (job->outlasts_short_runs ? 0.75 : 0.9));
        assert_true(fmin(many.growth_covered, many.difference_covered) >= 0.9);
        assert_true(few.found >= 0.99 || !job->is_fixed);
        assert_true(many.found >= 0.75); /* so that a very wide interval cannot pass */
    }
}

static void a_few_steps_are_enough_for_a_valid_interval(void **state)
{
    for (size_t steps = 2; steps < 8; steps++)
        assert_true(try_job(&jobs[0], steps).growth_covered >= 0.92);
    assert_false(estimate_mean(&(struct series){{1}}, 1).has_interval);
}

/* Treating the steps as independent would give an interval of plus or minus a third. */
static void regular_bursts_are_not_noise(void **state)
{
    struct series series = {{0}};

    for (size_t i = 0; i < 99; i++) {
        struct series_weights weights = series_weights_of(i, 99);

        series_add(&series, &weights, i % 4 ? 0 : 4);
    }
    struct estimate mean = estimate_mean(&series, 99);

    assert_true(covers(mean, 1) && mean.high - mean.value < 0.1);
}

static void resource_names_lose_their_transient_parts(void **state)
{
    static const char *const cases[][2] = {
        {"127.0.0.1:41873", "127.0.0.1:*"},
        {"[::1]:8001", "[::1]:*"},
        {"10.0.0.7:443", "10.0.0.7:443"},
        {"pipe:[51234]", "pipe:[*]"},
        {"/tmp/job-abcdefgh/records.bin", "records.bin"},
        {"/data/train/n0144_17.jpg", "*.jpg"},
        {"/data/all.h5", "all.h5"},
        {"/data/shard-00017-of-01024", "shard-*-of-*"},
        {"/tmp/tmpabcdefgh.npy", "*.npy"},
        {"/ckpt/model.pt.aXbQzk", "model.pt.*"},
        {"/c/123e4567-abcd-12d3-a456-426614174000.bin", "*.bin"},
        {"/sys/fs/cgroup/trainer-pod-4711", "trainer-pod-*"},
        {"log-compactor", "log-compactor"},
        {"/", "/"},
        {"", ""},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *stable = stable_resource(cases[i][0]);

        assert_string_equal(stable, cases[i][1]);
    }
}

static void functions_lose_their_lines_and_directories(void **state)
{
    static const struct {
        struct flame_frame frame;
        const char *stable;
    } cases[] = {
        {{"fetch", "/ci/build-7/data.py", 22, .is_user_defined = true}, "fetch (data.py)"},
        {{"layer2", "/tmp/ipykernel_9/1234.py", 3, .is_user_defined = true}, "layer2 (*.py)"},
        {{"get", "multiprocessing/queues.py", 113}, "get (multiprocessing/queues.py)"},
        {{"aten::conv2d"}, "aten::conv2d"},
        {{"train.py(12): forward"}, "train.py(*): forward"},
        {{"<method of Tensor at 0x7f3a>"}, "<method of Tensor at *>"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *stable = stable_function(&cases[i].frame);

        assert_string_equal(stable, cases[i].stable);
    }
}

RUN_TESTS(cmocka_unit_test(intervals_cover_the_truth),
          cmocka_unit_test(a_few_steps_are_enough_for_a_valid_interval),
          cmocka_unit_test(regular_bursts_are_not_noise),
          cmocka_unit_test(resource_names_lose_their_transient_parts),
          cmocka_unit_test(functions_lose_their_lines_and_directories))
