// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each figure is fitted to the one kind of delay that it causes. None is fitted to the step time,
 * which is left to test the whole model.
 */
#include "analyze/replay/fit.h"

#include <math.h>

#define BISECTIONS 9
/* A delay under this share of the loop's time says too little to fit anything to. */
#define MIN_DELAY_SHARE 0.03
#define POOL_SENSITIVITY 1.8
#define MIN_SENSITIVITY 0.5
#define MAX_SENSITIVITY 8
#define MAX_LATENCY 0.4
/* Passing one tensor needs the worker's GIL six times, and Python hands that over every 5 ms. */
#define TENSOR_HANDOFF_NS 30e6
#define USUAL_TENSORS 1.5

static struct outcome simulate_unchanged(const struct fitted_job *job)
{
    return simulate_change(job, &(struct what_if){0}, OUTLOOK_LIKELY);
}

static double delay_at(const struct delays *delays, size_t offset)
{
    double delay_ns;

    memcpy(&delay_ns, (const char *)delays + offset, sizeof(delay_ns));
    return delay_ns;
}

static bool is_notable(const struct fitted_job *job, double delay_ns)
{
    return delay_ns > MIN_DELAY_SHARE * job->workload.total_ns;
}

#define DELAY(member) offsetof(struct delays, member)

/*
 * Sets `figure`, a member of the job's machine, so that a delay is as recorded. The delay must grow
 * as the figure goes from `least` to `most`.
 */
static void fit(struct fitted_job *job, double *figure, double least, double most, size_t delay)
{
    for (int round = 0; round < BISECTIONS; round++) {
        *figure = sqrt(least * most);
        struct outcome outcome = simulate_unchanged(job);

        if (delay_at(&outcome.delays, delay) < delay_at(&job->workload.delays, delay))
            least = *figure;
        else
            most = *figure;
    }
    *figure = sqrt(least * most);
}

/* Whether the recording could have shown the delay: it did, or the typical figure predicts it. */
static bool can_fit(const struct fitted_job *job, size_t delay)
{
    struct outcome outcome = simulate_unchanged(job);
    double simulated_ns = delay_at(&outcome.delays, delay);

    return simulated_ns > 0 &&
           is_notable(job, fmax(simulated_ns, delay_at(&job->workload.delays, delay)));
}

double fit_error(const struct fitted_job *job)
{
    return fabs(simulate_unchanged(job).total_ns / job->workload.total_ns - 1);
}

/* A DataLoader always prefetches. Of other loaders, only the time that steps took shows it. */
static void decide_prefetch(struct fitted_job *job)
{
    const struct workload *workload = &job->workload;

    if (!workload->workers || workload->loader == LOADER_DATALOADER)
        return;
    double error = fit_error(job);

    job->lacks_prefetch = true;
    job->machine.spread =
        fmax(1, fmin(workload->workers, workload->worker_ns / fmax(workload->starved_ns, 1)));
    job->lacks_prefetch = error > MIN_DELAY_SHARE && fit_error(job) < error / 2;
}

static void fit_handoff(struct fitted_job *job)
{
    const struct workload *workload = &job->workload;
    double longest_ns =
        TENSOR_HANDOFF_NS * (workload->tensors > 0 ? workload->tensors : USUAL_TENSORS);

    /* A relay waits for the worker in the step thread's place. */
    if (workload->loader == LOADER_THREADS || workload->loader == LOADER_PROCESSES ||
        is_notable(job, workload->relay_ns))
        return;
    job->machine.handoff_ns = longest_ns;
    job->knows_handoff = can_fit(job, DELAY(handoff_ns));
    /* The hand-off ends as soon as the worker does anything that frees the GIL. */
    if (job->knows_handoff)
        fit(job, &job->machine.handoff_ns, longest_ns / 1000, 2 * longest_ns, DELAY(handoff_ns));
    else
        job->machine.handoff_ns *= pow(workload->loader_gil, 4);
}

struct fitted_job fit_job(struct workload workload, double cpus, double quota_cpus)
{
    bool has_threads = workload.loader == LOADER_THREADS;
    struct fitted_job job = {
        .workload = workload,
        .machine =
            {
                .cpus = cpus,
                .quota_cpus = quota_cpus,
                .takes_turns = !has_threads && workload.loader != LOADER_PROCESSES,
                .worker_gil = has_threads ? workload.loader_gil : 0,
                .trainer_gil = has_threads ? workload.trainer_gil : 0,
                .sensitivity = 1 + (POOL_SENSITIVITY - 1) * fmin(workload.model_width - 1, 1),
            },
    };
    struct machine *machine = &job.machine;

    decide_prefetch(&job);
    /* Other processes in the cgroup use some of its quota. */
    if (is_notable(&job, workload.delays.throttled_ns))
        fit(&job, &machine->quota_cpus, fmin(cpus, 4 * usable_cpus(machine)),
            usable_cpus(machine) / 64, DELAY(throttled_ns));
    if (is_notable(&job, workload.outside_delay_ns) &&
        workload.outside_delay_ns > workload.delays.cpu_ns / 4)
        fit(&job, &machine->outside_load, cpus / 64, cpus * 32, DELAY(cpu_ns));
    job.knows_gil = has_threads && is_notable(&job, workload.delays.gil_ns);
    if (job.knows_gil)
        fit(&job, &machine->worker_gil, 0.02, 1, DELAY(gil_ns));
    fit_handoff(&job);
    job.knows_sensitivity = workload.workers && can_fit(&job, DELAY(trainer_ns));
    if (job.knows_sensitivity)
        fit(&job, &machine->sensitivity, MIN_SENSITIVITY, MAX_SENSITIVITY, DELAY(trainer_ns));
    if (!is_notable(&job, workload.delays.workers_ns - simulate_unchanged(&job).delays.workers_ns))
        return job;
    fit(&job, &machine->latency, 0.01, MAX_LATENCY, DELAY(workers_ns));
    /* Slower workers are in the step thread's way for longer. */
    if (job.knows_sensitivity)
        fit(&job, &machine->sensitivity, MIN_SENSITIVITY, MAX_SENSITIVITY, DELAY(trainer_ns));
    return job;
}
