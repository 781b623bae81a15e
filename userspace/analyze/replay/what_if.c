// SPDX-License-Identifier: BSD-2-Clause
/* Applies a change under one outlook. docs/internals/replay.md gives the reasons for the figures.
 */
#include "analyze/replay/what_if.h"

#include <math.h>

#define AMPLE_CPUS 4096
/* A model that keeps this share of the CPUs busy has a thread for each. */
#define FULL_POOL_SHARE 0.7

/* What each outlook assumes. */
static const struct assumptions {
    /* With n times as many workers, a wait of this kind is longer by n to this power. */
    double network, storage, outside_lock;
    /* With n times as many CPUs, a model that uses them all is faster by n to this power. */
    double more_threads, fewer_threads;
    /* A factor on CPU time after any change: threads share cores, caches and memory. */
    double cpu_time;
    double assumed_cost;  /* a factor on costs that were not recorded */
    double sensitivity;   /* a factor on the machine's, unless that is known */
    double extension_gil; /* the share of extensions' time that holds the GIL, unless it is known */
    double spread;        /* n threads make one batch faster by n to this power */
} outlooks[OUTLOOKS] = {
    /* clang-format off */
    [OUTLOOK_LIKELY] = {.network = 0, .storage = 0.05, .outside_lock = 0.5,
                        .more_threads = 0.6, .fewer_threads = 0.85, .cpu_time = 1,
                        .assumed_cost = 1, .sensitivity = 1, .extension_gil = 0.1, .spread = 0.85},
    [OUTLOOK_WORST]  = {.network = 0.1, .storage = 0.3, .outside_lock = 1,
                        .more_threads = 0.2, .fewer_threads = 1, .cpu_time = 1.06,
                        .assumed_cost = 4, .sensitivity = 1.3, .extension_gil = 0.4, .spread = 0.6},
    [OUTLOOK_BEST]   = {.network = 0, .storage = 0, .outside_lock = 0,
                        .more_threads = 0.95, .fewer_threads = 0.6, .cpu_time = 0.93,
                        .assumed_cost = 0.4, .sensitivity = 0.8, .extension_gil = 0, .spread = 1},
    /* clang-format on */
};

struct changing {
    const struct fitted_job *job;
    const struct what_if *change;
    enum outlook outlook;
    const struct assumptions *assumed;
    unsigned workers;
    double concurrency; /* how many times as many workers there are */
};

static double changed_spread(const struct changing *changing)
{
    const struct workload *workload = &changing->job->workload;
    double power = changing->assumed->spread;

    if (workload->workers > 1)
        power = log(changing->job->machine.spread) / log(workload->workers);
    return pow(fmax(changing->workers, 1), power);
}

static void change_cpus(const struct changing *changing, struct machine *machine)
{
    const struct what_if *change = changing->change;

    if (change->cpus > 0) {
        machine->cpus = ceil(change->cpus);
        machine->quota_cpus = change->cpus < machine->cpus ? change->cpus : 0;
    }
    if (removes(change, CATEGORY_CPU_QUOTA))
        machine->quota_cpus = 0;
    if (!removes(change, CATEGORY_CPU_CONTENTION))
        return;
    const struct workload *workload = &changing->job->workload;
    bool competes_with_itself =
        machine->outside_load <= 0 && workload->unpooled_slowdown <= 0 &&
        has_percent((uint64_t)workload->categories_ns[CATEGORY_CPU_CONTENTION],
                    (uint64_t)workload->total_ns, 100.0 / MINOR_DIVISOR);

    machine->outside_load = machine->latency = 0;
    machine->cpus = competes_with_itself ? AMPLE_CPUS : machine->cpus;
}

static struct machine changed_machine(const struct changing *changing)
{
    const struct fitted_job *job = changing->job;
    const struct assumptions *assumed = changing->assumed;
    struct machine machine = job->machine;

    machine.workers = job->lacks_prefetch ? 0 : changing->workers;
    machine.spread = job->lacks_prefetch ? changed_spread(changing) : 1;
    change_cpus(changing, &machine);
    if (!job->knows_sensitivity)
        machine.sensitivity *= assumed->sensitivity;
    if (!job->knows_handoff)
        machine.handoff_ns *= fmin(assumed->assumed_cost, 2);
    if (job->workload.loader == LOADER_THREADS && !job->knows_gil)
        machine.worker_gil += (1 - machine.worker_gil) * assumed->extension_gil;
    if (removes(changing->change, CATEGORY_HANDOFF))
        machine.handoff_ns = 0;
    if (removes(changing->change, CATEGORY_GIL))
        machine.worker_gil = machine.trainer_gil = 0;
    return machine;
}

bool has_thread_pool(const struct fitted_job *job)
{
    return job->workload.model_width >= fmax(MIN_POOL_WIDTH, FULL_POOL_SHARE * job->machine.cpus);
}

static void change_threads(const struct changing *changing, struct task *task)
{
    const struct what_if *change = changing->change;
    double before = changing->job->machine.cpus, after = ceil(change->cpus), width = task->width;

    if (after < width) {
        task->time_ns *= pow(width / after, changing->assumed->fewer_threads);
        task->width = (float)after;
    } else if (after > before && !change->keeps_threads && task->is_model &&
               has_thread_pool(changing->job)) {
        task->time_ns /= pow(after / before, changing->assumed->more_threads);
        task->width = (float)(width * after / before);
    }
}

static bool is_removed(const struct changing *changing, const struct task *task)
{
    if (task->needs_workers && !changing->workers)
        return true;
    /* Without a sync, the work that refills the GPU's queue may only move, not vanish. */
    if (task->category == CATEGORY_GPU_SYNC && task->kind == TASK_CPU &&
        changing->outlook == OUTLOOK_WORST)
        return false;
    return removes(changing->change, task->category);
}

static void change_task(const struct changing *changing, struct task *task)
{
    const struct what_if *change = changing->change;

    if (is_removed(changing, task)) {
        *task = (struct task){.kind = task->kind == TASK_TAKE_BATCH ? TASK_TAKE_BATCH : TASK_WAIT};
        return;
    }
    task->time_ns *= task->is_per_worker ? changing->workers : 1;
    task->time_ns *= task->is_assumed ? changing->assumed->assumed_cost : 1;
    task->is_locked &= !removes(change, CATEGORY_LOCK);
    /* What the host did behind the GPU's work may be launching, which no faster GPU shortens. */
    if (task->is_model && change->model_speed > 0 &&
        !(task->is_hidden && changing->outlook == OUTLOOK_WORST))
        task->time_ns /= change->model_speed;
    if (task->kind == TASK_CPU && is_a_change(changing->job, change))
        task->time_ns *= changing->assumed->cpu_time;
    if (task->kind == TASK_CPU && change->cpus > 0)
        change_threads(changing, task);
}

/*
 * While the GPU works, the model's code on the host may only be waiting, in a launch that finds the
 * queue full. Then it gets shorter by as much as the GPU's work does.
 */
static void shorten_hidden_tasks(const struct changing *changing, struct task *first,
                                 const struct task *end)
{
    double removed_ns = 0, hidden_ns = 0;

    for (const struct task *task = first; task < end; task++) {
        if (task->kind == TASK_LAUNCH && removes(changing->change, task->category))
            removed_ns += task->time_ns;
        else if (task->is_hidden && task->is_model)
            hidden_ns += task->time_ns;
    }
    for (struct task *task = first; task < end && hidden_ns > 0; task++)
        if (task->is_hidden && task->is_model)
            task->time_ns *= fmax(0, 1 - removed_ns / hidden_ns);
}

/* The changes that apply only to the work on a batch. */
static void change_batch_task(const struct changing *changing, struct task *task)
{
    const struct workload *workload = &changing->job->workload;
    const struct assumptions *assumed = changing->assumed;
    double more = fmax(changing->concurrency, 1);

    if (task->kind == TASK_CPU && workload->unpooled_slowdown > 0) {
        if (removes(changing->change, CATEGORY_CPU_CONTENTION)) {
            task->width = 1;
            task->time_ns *= changing->outlook == OUTLOOK_BEST ? 1 : workload->unpooled_slowdown;
        }
        if (removes(changing->change, CATEGORY_INPUT_CPU) &&
            task->category == CATEGORY_CPU_CONTENTION)
            task->time_ns = 0;
    }
    if (task->kind == TASK_CPU)
        return;
    if (task->category == CATEGORY_NETWORK)
        task->time_ns *= pow(more, assumed->network);
    else if (task->category == CATEGORY_STORAGE)
        task->time_ns *= pow(more, assumed->storage);
    else if (task->category == CATEGORY_LOCK)
        task->time_ns *= pow(changing->concurrency, assumed->outside_lock);
    task->is_locked |= workload->may_lock && changing->outlook == OUTLOOK_WORST &&
                       !removes(changing->change, CATEGORY_LOCK);
}

struct outcome simulate_change(const struct fitted_job *job, const struct what_if *change,
                               enum outlook outlook)
{
    struct changing changing = {
        .job = job,
        .change = change,
        .outlook = outlook,
        .assumed = &outlooks[outlook],
        .workers = workers_after(job, change),
    };
    struct task_set set = job->workload.set;
    AUTO_FREE struct task *tasks = allocate(set.tasks.count, sizeof(*tasks));

    changing.concurrency = fmax(changing.workers, 1) / fmax(job->workload.workers, 1);
    struct machine machine = changed_machine(&changing);

    set.tasks.items = memcpy(tasks, set.tasks.items, set.tasks.count * sizeof(*tasks));
    vector_for_each (step, &set.steps)
        if (change->removed && outlook != OUTLOOK_WORST)
            shorten_hidden_tasks(&changing, &tasks[step->tasks.first], &tasks[step->tasks.end]);
    vector_for_each (task, &set.tasks)
        change_task(&changing, task);
    vector_for_each (batch, &set.batches)
        for (size_t i = batch->first; i < batch->end; i++)
            change_batch_task(&changing, &tasks[i]);
    return simulate(&set, &machine);
}
