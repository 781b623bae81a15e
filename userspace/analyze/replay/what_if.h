// SPDX-License-Identifier: BSD-2-Clause
/* A change to a job, and how it alters the job's tasks and machine. */
#pragma once

#include "analyze/replay/simulator.h"
#include "analyze/replay/workload.h"

#define CATEGORY_BIT(category) (UINT64_C(1) << (category))
_Static_assert(CATEGORY_COUNT <= 64, "a set of categories is one word");

#define MAX_WORKERS 512

/* A zeroed struct changes nothing. */
struct what_if {
    uint64_t removed; /* a CATEGORY_BIT for each cause that is gone */
    bool sets_workers;
    unsigned workers;
    double cpus;        /* replaces both the affinity and any quota; 0 to keep them */
    double model_speed; /* 0 to keep it */
    bool keeps_threads; /* the model's thread pool does not grow with `cpus` */
};

static inline bool removes(const struct what_if *change, enum category cause)
{
    return change->removed & CATEGORY_BIT(cause);
}

/* How to settle the questions that one recording cannot answer. */
enum outlook {
    OUTLOOK_LIKELY,
    OUTLOOK_WORST,
    OUTLOOK_BEST,
    OUTLOOKS,
};

/* A workload, and the machine on which it behaves as it was recorded to. */
struct fitted_job {
    struct workload workload;
    struct machine machine;
    /* The step thread starts its workers on each batch only when it needs it. */
    bool lacks_prefetch;
    /* Each flag says that the recording showed this figure. If not, it is a typical value. */
    bool knows_sensitivity;
    bool knows_handoff;
    bool knows_gil;
};

/* `change` may be empty. */
struct outcome simulate_change(const struct fitted_job *job, const struct what_if *change,
                               enum outlook outlook);

/* Whether the model has a thread for each CPU, so that it would have more on more CPUs. */
bool has_thread_pool(const struct fitted_job *job);

static inline unsigned workers_after(const struct fitted_job *job, const struct what_if *change)
{
    return change->sets_workers ? change->workers : job->workload.workers;
}

/* Whether the change does more than remove causes. */
static inline bool changes_resources(const struct fitted_job *job, const struct what_if *change)
{
    return workers_after(job, change) != job->workload.workers ||
           (change->cpus > 0 && change->cpus != job->machine.cpus) ||
           (change->cpus > 0 && job->machine.quota_cpus > 0) ||
           (change->model_speed > 0 && change->model_speed != 1);
}

static inline bool is_a_change(const struct fitted_job *job, const struct what_if *change)
{
    return change->removed || changes_resources(job, change);
}

/* The most CPU time that the recorded job could use in a second. */
static inline double usable_cpus(const struct machine *machine)
{
    bool has_quota = machine->quota_cpus > 0 && machine->quota_cpus < machine->cpus;

    return has_quota ? machine->quota_cpus : machine->cpus;
}
