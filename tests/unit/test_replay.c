// SPDX-License-Identifier: BSD-2-Clause
/* Tests the replay's simulator on random workloads, against limits that any schedule must keep. */
#include "unit.h"

#include <math.h>

#include "analyze/replay/what_if.h"

#define TRIALS 150
#define STEPS 48
#define EPOCH_STEPS 16
#define ROUNDING 1e-6

static const enum category loader_causes[] = {CATEGORY_INPUT_CPU, CATEGORY_NETWORK, CATEGORY_SLEEP};

static struct task draw_task(uint64_t *seed, enum category category, uint64_t most_ms)
{
    bool uses_cpu = category == CATEGORY_INPUT_CPU || category == CATEGORY_COMPUTE;

    return (struct task){
        .time_ns = 1e6 * (double)(1 + draw_below(seed, most_ms)),
        .width = 1,
        .kind = uses_cpu ? TASK_CPU : TASK_WAIT,
        .category = (uint8_t)category,
        .is_model = category == CATEGORY_COMPUTE,
    };
}

static void add_step(struct task_set *set, uint64_t *seed, uint64_t most_ms, bool has_lock)
{
    struct step_tasks step = {
        .tasks.first = set->tasks.count,
        .is_measured = true,
        .begins_epoch = set->steps.count % EPOCH_STEPS == 0,
    };

    vector_push(&set->tasks, (struct task){.kind = TASK_TAKE_BATCH});
    vector_push(&set->tasks, draw_task(seed, CATEGORY_COMPUTE, 40));
    vector_push(&set->tasks, draw_task(seed, CATEGORY_CHECKPOINT, 10));
    step.tasks.end = set->tasks.count;
    vector_push(&set->steps, step);
    for (size_t i = 0; i < ARRAY_LENGTH(loader_causes); i++) {
        vector_push(&set->tasks, draw_task(seed, loader_causes[i], most_ms));
        vector_last(&set->tasks)->is_locked = has_lock && loader_causes[i] == CATEGORY_SLEEP;
    }
    vector_push(&set->batches,
                (struct task_range){.first = step.tasks.end, .end = set->tasks.count});
}

/* Free the job's task set afterwards. */
static struct fitted_job draw_job(uint64_t seed)
{
    bool has_threads = draw_below(&seed, 3) == 0, has_lock = draw_below(&seed, 3) == 0;
    uint64_t most_ms = 5 + draw_below(&seed, 100);
    struct fitted_job job = {
        .workload.loader = has_threads ? LOADER_THREADS : LOADER_DATALOADER,
        .machine = {.takes_turns = !has_threads,
                    .worker_gil = has_threads,
                    .trainer_gil = has_threads,
                    .sensitivity = 1},
        .knows_gil = true,
    };

    job.workload.workers = (unsigned)draw_below(&seed, 7);
    job.machine.cpus = 1 + (double)draw_below(&seed, 4);
    job.machine.quota_cpus = draw_below(&seed, 4) ? 0 : 0.6;
    for (size_t i = 0; i < STEPS; i++)
        add_step(&job.workload.set, &seed, most_ms, has_lock);
    return job;
}

static double total_ns(const struct fitted_job *job, struct what_if change)
{
    return simulate_change(job, &change, OUTLOOK_LIKELY).total_ns;
}

static void no_cause_removed_makes_it_slower(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct fitted_job job = draw_job(seed);
        double unchanged_ns = total_ns(&job, (struct what_if){0});

        /* Less work can by chance put tasks in a worse order, so allow a little. */
        for (enum category cause = 0; cause < CATEGORY_COUNT; cause++)
            if (is_cause(cause))
                assert_true(total_ns(&job, (struct what_if){.removed = CATEGORY_BIT(cause)}) <=
                            1.03 * unchanged_ns);
        task_set_deinit(&job.workload.set);
    }
}

static void no_schedule_beats_the_cpus_the_lock_or_the_gil(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct fitted_job job = draw_job(seed);
        double cpu_ns = 0, locked_ns = 0, all_ns = 0, time_ns = total_ns(&job, (struct what_if){0});
        /* A quota's last period may be cut short. */
        double slack_ns = job.machine.quota_cpus > 0 ? 100e6 : time_ns * ROUNDING;

        vector_for_each (task, &job.workload.set.tasks) {
            cpu_ns += task->kind == TASK_CPU ? task->time_ns : 0;
            locked_ns += task->is_locked ? task->time_ns : 0;
            all_ns += task->time_ns;
        }
        assert_true(time_ns + slack_ns >= cpu_ns / usable_cpus(&job.machine));
        assert_true(time_ns + slack_ns >= locked_ns);
        assert_true(time_ns + slack_ns >= cpu_ns * job.machine.worker_gil);
        /* With no workers and no quota, the tasks simply follow each other. */
        if (!job.workload.workers && job.machine.quota_cpus <= 0)
            assert_true(fabs(time_ns - all_ns) <= slack_ns);
        task_set_deinit(&job.workload.set);
    }
}

RUN_TESTS(cmocka_unit_test(no_cause_removed_makes_it_slower),
          cmocka_unit_test(no_schedule_beats_the_cpus_the_lock_or_the_gil))
