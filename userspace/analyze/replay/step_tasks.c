// SPDX-License-Identifier: BSD-2-Clause
/* Turns each step's critical path into tasks, and measures the delays that those leave out. */
#include "analyze/replay/step_tasks.h"

#include <math.h>

#include "analyze/replay/batches.h"
#include "base/stats.h"

/* What workers would cost a loader that has none. These are typical of PyTorch's. */
#define TAKE_BATCH_NS 1.2e6
#define SEND_BATCH_NS 1.8e6
#define START_WORKER_NS 20e6

struct building {
    struct workload *workload;
    const struct recorded_loop *recorded;
    struct workers workers;
    double
        background_ns; /* for each step: the framework's work that overlapped the step thread's */
    task_list batch;   /* the input that the step thread prepares itself in this step */
};

static const struct thread *step_thread(const struct building *building)
{
    return building->recorded->loop->thread;
}

static void add_steps(struct building *building)
{
    const struct recorded_loop *recorded = building->recorded;
    const struct work_log *log = recorded->log;
    struct workload *workload = building->workload;
    AUTO_FREE uint64_t *fetches = allocate(log->steps.count, sizeof(*fetches));

    for (size_t i = 0; i < log->steps.count; i++)
        fetches[i] = log->steps.items[i].fetches;
    uint64_t usual_fetches = max_u64(median_high(fetches, log->steps.count), 1);

    vector_for_each (logged, &log->steps) {
        const struct step *step = &recorded->steps[logged->index];
        struct step_tasks tasks = {
            .is_measured = logged != log->steps.items && logged->index >= recorded->uncounted_steps,
            .begins_epoch = logged == log->steps.items || logged->fetches > usual_fetches,
        };

        vector_push(&workload->set.steps, tasks);
        if (!tasks.is_measured)
            continue;
        workload->steps++;
        workload->total_ns += (double)step_whole_ns(step);
        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            workload->categories_ns[category] += (double)step_category_ns(step, category);
    }
}

/* Measuring. */

/* Whether the thread's use of CPUs is part of the replay. Other ranks have their own share. */
static bool is_simulated(const struct building *building, const struct thread *thread)
{
    const struct thread_window *window = building->recorded->window;
    const struct thread *owner = owner_of(window, step_thread(building), thread);

    if (owner)
        return owner->pid == step_thread(building)->pid || role_of(&building->workers, owner) ||
               owner->has_exited;
    return thread && thread_rank(window->threads, step_thread(building)) &&
           (thread_rank(window->threads, thread) ||
            thread_recent_past_of(window, thread->leader)->is_loader_worker);
}

static void measure_delay(const struct building *building, const struct piece *piece)
{
    struct workload *workload = building->workload;

    if (piece->kind == PIECE_THROTTLED)
        workload->delays.throttled_ns += (double)piece->time_ns;
    if (piece->kind != PIECE_PREEMPTED)
        return;
    workload->delays.cpu_ns += (double)piece->time_ns;
    if (!is_simulated(building, piece->other))
        workload->outside_delay_ns += (double)piece->time_ns;
}

struct gil_times {
    double held_ns, free_ns;
};

static void add_gil_time(struct gil_times *times, const struct piece *piece)
{
    times->held_ns += piece->flags & PIECE_HOLDS_GIL ? (double)piece->time_ns : 0;
    times->free_ns += piece->flags & PIECE_FREES_GIL ? (double)piece->time_ns : 0;
}

/* Without native stacks, nothing shows which code holds the GIL. */
static double gil_share(struct gil_times times)
{
    return times.held_ns + times.free_ns > 0 ? times.held_ns / (times.held_ns + times.free_ns)
                                             : 0.5;
}

static uint64_t count_calls(const struct thread *thread, const char *name)
{
    vector_for_each (call, &thread->syscalls)
        if (strcmp(call->name, name) == 0)
            return call->count;
    return 0;
}

static void measure_workers(const struct building *building, struct gil_times *gil)
{
    struct workload *workload = building->workload;
    uint64_t locks = workload->workers ? 0 : count_calls(step_thread(building), "flock");

    hash_for_each (owner, building->workers.owners) {
        double busy_ns = 0;

        vector_for_each (each, &owner->pieces) {
            const struct piece *piece = each->piece;

            if (!owner->role || !is_measured(workload, each->step) ||
                piece->kind == PIECE_LOCK_HELD || piece->kind == PIECE_HELPER_CPU)
                continue;
            if (owner->role == OWNER_RELAY) {
                busy_ns += is_work(piece) ? (double)piece->time_ns : 0;
                continue;
            }
            workload->worker_ns += (double)piece->time_ns;
            measure_delay(building, piece);
            add_gil_time(gil, piece);
            workload->delays.workers_ns +=
                piece->kind == PIECE_PREEMPTED ? (double)piece->time_ns : 0;
            if (piece->kind == PIECE_GIL_WAIT && workload->loader == LOADER_THREADS)
                workload->delays.gil_ns += (double)piece->time_ns;
        }
        workload->relay_ns = fmax(workload->relay_ns, busy_ns);
        locks += owner->role == OWNER_WORKER ? count_calls(owner->key, "flock") : 0;
    }
    workload->may_lock = workload->workers <= 1 && locks >= building->recorded->log->offered;
}

/* Compares the CPU time of the whole training process with the time that the model took. */
static void measure_model_width(struct building *building)
{
    struct workload *workload = building->workload;
    double path_ns = 1, own_ns = 0, pools_ns = 0, threads_ns = 0;
    double cpus = fmax(1, building->recorded->cpus);

    for (size_t i = 0; i < workload->set.steps.count; i++) {
        const struct logged_step *step = &building->recorded->log->steps.items[i];

        if (!is_measured(workload, i))
            continue;
        own_ns += (double)step->own_running_ns;
        vector_for_each (piece, &step->path)
            if (piece->kind == PIECE_CPU && !(piece->flags & PIECE_OF_INPUT))
                path_ns += (double)piece->time_ns;
        vector_for_each (piece, &step->others) {
            if (piece->kind == PIECE_HELPER_CPU && piece->owner == step_thread(building))
                pools_ns += (double)piece->time_ns;
            else if (piece->kind == PIECE_CPU && piece->owner->pid == step_thread(building)->pid &&
                     !piece->line && !role_of(&building->workers, piece->owner))
                threads_ns += (double)piece->time_ns;
        }
    }
    workload->model_width =
        fmax(1, fmin(cpus, (own_ns + pools_ns + threads_ns) / fmax(path_ns, own_ns)));
    /* JAX computes on its own threads while the step thread goes on to the next batch. */
    building->background_ns = fmax(0, threads_ns / cpus - path_ns) / (double)workload->steps;
}

/* Making tasks. */

static void push_task(task_list *tasks, size_t first, struct task task)
{
    struct task *last = tasks->count > first ? vector_last(tasks) : NULL;

    if (last && last->kind == task.kind && last->category == task.category &&
        last->is_model == task.is_model && last->is_hidden == task.is_hidden &&
        last->is_per_worker == task.is_per_worker)
        last->time_ns += task.time_ns;
    else
        vector_push(tasks, task);
}

/* Whether the piece shows the workers making the batch, which the simulator does instead. */
static bool is_wait_for_workers(const struct building *building, const struct logged_step *step,
                                const struct piece *piece)
{
    if (!building->workload->workers || !(piece->flags & PIECE_OF_INPUT))
        return false;
    if (!role_of(&building->workers, piece->owner))
        return piece->category == CATEGORY_INPUT;
    /* Waiting for the last epoch's workers to exit is part of starting the next. */
    return piece->category != CATEGORY_WORKER_STARTUP ||
           piece->owner->born_ns >= step->period.start_ns || !piece->owner->has_exited ||
           piece->owner->known_until_ns > step->period.end_ns;
}

static bool is_delay(const struct building *building, const struct piece *piece)
{
    return piece->kind == PIECE_PREEMPTED || piece->kind == PIECE_THROTTLED ||
           (piece->kind == PIECE_GIL_WAIT && building->workload->loader == LOADER_THREADS &&
            role_of(&building->workers, piece->owner));
}

static struct task task_on_path(const struct building *building, const struct piece *piece)
{
    const struct workload *workload = building->workload;
    struct task task = task_of_piece(piece);

    if (piece->kind == PIECE_GPU_WAIT)
        return (struct task){.kind = TASK_GPU_WAIT, .category = CATEGORY_GPU_SYNC};
    task.is_model = piece->flags & PIECE_OF_MODEL;
    task.is_hidden = piece->gpu_category != CATEGORY_COMPUTE;
    if (task.is_model || task.category == CATEGORY_CPU_CONTENTION)
        task.width = (float)workload->model_width;
    if (!workload->workers || !(piece->flags & PIECE_OF_INPUT))
        return task;
    task.needs_workers = workload->loader != LOADER_THREADS || task.category == CATEGORY_HANDOFF;
    task.is_per_worker = task.category == CATEGORY_WORKER_STARTUP;
    task.time_ns /= task.is_per_worker ? workload->workers : 1;
    return task;
}

static struct task assumed_task(enum category category, double time_ns)
{
    return (struct task){
        .time_ns = time_ns,
        .width = 1,
        .kind = TASK_CPU,
        .category = (uint8_t)category,
        .needs_workers = true,
        .is_per_worker = category == CATEGORY_WORKER_STARTUP,
        .is_assumed = true,
    };
}

/* Takes the batch, and then does what the step thread does with it. Empties building->batch. */
static void add_fetch(struct building *building, size_t index)
{
    const struct logged_step *step = &building->recorded->log->steps.items[index];
    struct workload *workload = building->workload;
    task_list *tasks = &workload->set.tasks;

    if (!workload->workers && workload->set.steps.items[index].begins_epoch)
        vector_push(tasks, assumed_task(CATEGORY_WORKER_STARTUP, START_WORKER_NS));
    vector_push(tasks, (struct task){.kind = TASK_TAKE_BATCH});
    if (!workload->workers) {
        vector_push(tasks, assumed_task(CATEGORY_HANDOFF, TAKE_BATCH_NS));
        return;
    }
    vector_for_each (task, &building->batch)
        vector_push(tasks, *task);
    building->batch.count = 0;
    if (workload->loader == LOADER_THREADS)
        return;
    vector_push(tasks, (struct task){.time_ns = (double)step->quick_handoff_ns,
                                     .kind = TASK_WAIT,
                                     .category = CATEGORY_HANDOFF,
                                     .needs_workers = true});
    workload->delays.handoff_ns += is_measured(workload, index) ? (double)step->slow_handoff_ns : 0;
}

/* Moves up to `time_ns` of the step's tasks in one category into a new task in another. */
static void split_off(task_list *tasks, size_t first, enum category from, enum category to,
                      double time_ns)
{
    double total_ns = 0;
    size_t last = first;

    for (size_t i = first; i < tasks->count; i++) {
        time_ns -= tasks->items[i].category == to ? tasks->items[i].time_ns : 0;
        if (tasks->items[i].category == from && !tasks->items[i].is_hidden) {
            total_ns += tasks->items[i].time_ns;
            last = tasks->items[last].category != from ||
                           tasks->items[i].time_ns >= tasks->items[last].time_ns
                       ? i
                       : last;
        }
    }
    time_ns = fmin(time_ns, total_ns);
    if (time_ns <= 0)
        return;
    struct task part = tasks->items[last];

    for (size_t i = first; i < tasks->count; i++)
        if (tasks->items[i].category == from && !tasks->items[i].is_hidden)
            tasks->items[i].time_ns *= 1 - time_ns / total_ns;
    part.time_ns = time_ns;
    part.category = (uint8_t)to;
    part.is_model &= to != CATEGORY_OUTSIDE_MODEL;
    vector_push(tasks, part);
    memmove(&tasks->items[last + 1], &tasks->items[last], (tasks->count - last - 1) * sizeof(part));
    tasks->items[last] = part;
}

/* Some causes are found only once the whole loop is known, so the log has none of their time. */
static void split_off_late_causes(task_list *tasks, size_t first, const struct step *step)
{
    static const struct {
        enum category from, to;
    } splits[] = {
        {CATEGORY_COMPUTE, CATEGORY_GROWTH},
        {CATEGORY_COMPUTE, CATEGORY_SLOW_STEPS},
        {CATEGORY_COMPUTE, CATEGORY_OUTSIDE_MODEL},
        {CATEGORY_COMPUTE, CATEGORY_EVALUATION},
        {CATEGORY_GPU_BUSY, CATEGORY_GPU_THROTTLED},
        {CATEGORY_GPU_BUSY, CATEGORY_GPU_IMBALANCE},
        {CATEGORY_COLLECTIVE, CATEGORY_STRAGGLER},
        {CATEGORY_COLLECTIVE, CATEGORY_PIPELINE_BUBBLE},
        {CATEGORY_COLLECTIVE, CATEGORY_COMMUNICATION},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(splits); i++)
        if (step_category_ns(step, splits[i].to))
            split_off(tasks, first, splits[i].from, splits[i].to,
                      (double)step_category_ns(step, splits[i].to));
}

/* Adds a piece to the step's tasks, which begin at `first`, or to the work on its batch. */
static void add_piece(struct building *building, size_t index, size_t first,
                      const struct piece *piece)
{
    struct workload *workload = building->workload;
    task_list *tasks = &workload->set.tasks;

    if (piece->gpu_category != CATEGORY_COMPUTE) {
        workload->has_gpu = true;
        push_task(tasks, first,
                  (struct task){.time_ns = (double)piece->time_ns,
                                .kind = TASK_LAUNCH,
                                .category = piece->gpu_category,
                                .is_model = piece->gpu_category == CATEGORY_GPU_BUSY});
    }
    if (is_wait_for_workers(building, &building->recorded->log->steps.items[index], piece)) {
        workload->starved_ns += is_measured(workload, index) ? (double)piece->time_ns : 0;
        return;
    }
    if (is_delay(building, piece)) {
        if (!is_measured(workload, index))
            return;
        measure_delay(building, piece);
        workload->delays.trainer_ns += piece->kind == PIECE_THROTTLED ? 0 : (double)piece->time_ns;
        return;
    }
    struct task task = task_on_path(building, piece);

    if ((piece->flags & PIECE_OF_INPUT) && !task.is_per_worker)
        push_task(&building->batch, 0, task);
    else
        push_task(tasks, first, task);
}

static void add_step_tasks(struct building *building, size_t index)
{
    const struct logged_step *step = &building->recorded->log->steps.items[index];
    struct task_set *set = &building->workload->set;
    size_t first = set->tasks.count, fetch_end = step->path.count;

    while (fetch_end && !(step->path.items[fetch_end - 1].flags & PIECE_OF_INPUT))
        fetch_end--;
    building->workload->has_input |= fetch_end > 0;
    for (size_t i = 0; i < fetch_end; i++)
        add_piece(building, index, first, &step->path.items[i]);
    add_fetch(building, index);
    for (size_t i = fetch_end; i < step->path.count; i++)
        add_piece(building, index, first, &step->path.items[i]);
    split_off_late_causes(&set->tasks, first, &building->recorded->steps[step->index]);
    if (building->background_ns > 0)
        vector_push(&set->tasks, (struct task){.time_ns = building->background_ns,
                                               .kind = TASK_LAUNCH,
                                               .is_model = true});
    set->steps.items[index].tasks = (struct task_range){.first = first, .end = set->tasks.count};
    if (building->workload->workers)
        return;
    vector_push(&building->batch, assumed_task(CATEGORY_HANDOFF, SEND_BATCH_NS));
    add_batch(set, &building->batch,
              building->recorded->reads_stream ? (double)period_length(step->period) : 0);
    building->batch.count = 0;
}

struct workload make_workload(const struct recorded_loop *recorded)
{
    struct workers workers = find_workers(recorded->log, recorded->window, recorded->loop);
    struct workload workload = {
        .loader = workers.kind, .workers = workers.count, .has_input = workers.count > 0};
    struct building building = {.workload = &workload, .recorded = recorded, .workers = workers};
    struct gil_times gil[2] = {0}; /* indexed by whether the time is the loader's */

    workload.set.has_more_batches =
        recorded->is_cut_short ||
        vector_last(&recorded->log->steps)->position + 1 < recorded->log->offered;
    add_steps(&building);
    measure_workers(&building, &gil[true]);
    measure_model_width(&building);
    for (size_t i = 0; i < workload.set.steps.count; i++) {
        add_step_tasks(&building, i);
        vector_for_each (piece, &recorded->log->steps.items[i].path)
            if (is_measured(&workload, i) && !role_of(&workers, piece->owner))
                add_gil_time(&gil[(piece->flags & PIECE_OF_INPUT) && !workload.workers], piece);
    }
    if (workload.workers)
        cut_into_batches(&workload, recorded, &workers);
    workload.loader_gil = gil_share(gil[true]);
    workload.trainer_gil = gil_share(gil[false]);
    if (workload.loader == LOADER_DATALOADER)
        workload.tensors =
            (double)count_calls(recorded->loop->thread, "recvmsg") / (double)recorded->log->offered;
    vector_deinit(&building.batch);
    workers_deinit(&workers);
    return workload;
}
