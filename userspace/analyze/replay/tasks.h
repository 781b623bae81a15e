// SPDX-License-Identifier: BSD-2-Clause
/*
 * A loop as work to be done: the tasks of each step and of each batch. A task says only what it
 * needs. Waits for a batch, a CPU, the GIL or the workers' lock are left for the simulator to find.
 */
#pragma once

#include "analyze/core/categories.h"

enum task_kind {
    TASK_CPU,
    TASK_WAIT,
    TASK_STREAM,     /* ends `time_ns` after the previous such task ended, or at once if later */
    TASK_TAKE_BATCH, /* waits for the next batch, or makes it if there are no workers */
    TASK_LAUNCH,     /* queues `time_ns` of work on the GPU, and takes no time itself */
    TASK_GPU_WAIT,   /* waits until the GPU has done all that was queued */
};

#define MIN_POOL_WIDTH 1.3 /* a task that is this wide runs on a pool of threads */

struct task {
    double time_ns;         /* with nothing in its way */
    float width;            /* how many CPUs a TASK_CPU uses at once */
    uint8_t kind;           /* enum task_kind */
    uint8_t category;       /* enum category */
    bool is_locked : 1;     /* the worker holds the lock that all workers share */
    bool is_model : 1;      /* a faster model would shorten it */
    bool is_hidden : 1;     /* the GPU was at work meanwhile */
    bool needs_workers : 1; /* it exists only if the loader has workers */
    bool is_per_worker : 1; /* `time_ns` is for each worker */
    bool is_assumed : 1;    /* it was not recorded, and has a typical length */
};

typedef VECTOR(struct task) task_list;

struct task_range {
    size_t first;
    size_t end;
};

struct step_tasks {
    struct task_range tasks; /* one of them is a TASK_TAKE_BATCH */
    bool is_measured;        /* it is not warm-up */
    bool begins_epoch;       /* no batch from here on can be made before this step asks */
    bool starts_workers;
};

struct task_set {
    task_list tasks;
    VECTOR(struct step_tasks) steps;
    VECTOR(struct task_range) batches; /* at least one; reused in turn if steps outnumber them */
    struct task_range worker_startup;  /* what a new worker does before its first batch */
    bool has_more_batches;             /* the workers go on to batches that no step here takes */
};

static inline void task_set_deinit(struct task_set *set)
{
    vector_deinit(&set->tasks);
    vector_deinit(&set->steps);
    vector_deinit(&set->batches);
}

/* The time that threads were ready but held back, summed over the measured steps. */
struct delays {
    double cpu_ns;       /* of the step thread and the workers, for lack of a CPU */
    double throttled_ns; /* of both, by a quota */
    double trainer_ns;   /* of the step thread alone, for lack of a CPU or the GIL */
    double workers_ns;   /* of the workers alone, for lack of a CPU */
    double gil_ns;       /* of worker threads */
    double handoff_ns;   /* of the step thread, while a busy worker did not pass it a batch */
};
