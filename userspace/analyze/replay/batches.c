// SPDX-License-Identifier: BSD-2-Clause
/*
 * A DataLoader's workers show where each batch ends. Other workers do not, and their time is
 * divided evenly, except that a long wait stays in one batch.
 */
#include "analyze/replay/batches.h"

#include <math.h>

/* A batch's tasks are merged within this many consecutive parts. */
#define PARTS_PER_BATCH 3
/* A line is inside the lock if it was seen to hold it for this share of its time. */
#define MIN_HELD_BY_WAIT 0.03
#define MIN_HELD_BY_CPU 0.3 /* higher, because CPU time is attributed to lines only by samples */

struct line_time {
    uint64_t key;
    uint64_t work_ns, held_ns;
    UT_hash_handle hh;
};

/* A batch whose end was seen. */
struct delivered {
    size_t generation; /* the step in which its worker was started */
    size_t number;     /* among its worker's batches */
    size_t worker;
    bool shows_fetch; /* a stack showed that it was being made */
    struct task_range tasks;
};

struct cutting {
    struct workload *workload;
    const struct recorded_loop *recorded;
    const struct workers *workers;
    struct line_time *lines;
    task_list tasks;         /* every worker's, one worker after another */
    task_list after_warm_up; /* those of `tasks` that are from measured steps */
    task_list startup;
    size_t started; /* how many workers `startup` covers */
    VECTOR(struct delivered) delivered;
    bool ends_mid_batch; /* in the last step, a worker was making a batch that it never delivered */
    double width;
    double handoff_ns; /* the CPU time that passing on one batch takes */
};

static bool are_alike(const struct task *a, const struct task *b)
{
    return a->kind == b->kind && a->category == b->category && a->is_locked == b->is_locked &&
           a->needs_workers == b->needs_workers;
}

static void merge_task(task_list *tasks, size_t first, struct task task)
{
    while (first < tasks->count && !are_alike(&tasks->items[first], &task))
        first++;
    if (first < tasks->count)
        tasks->items[first].time_ns += task.time_ns;
    else
        vector_push(tasks, task);
}

void add_batch(struct task_set *set, const task_list *tasks, double pace_ns)
{
    size_t first = set->tasks.count, part = first;
    size_t part_tasks = max_u64(tasks->count / PARTS_PER_BATCH + 1, 8);
    bool has_waited = false;

    for (size_t i = 0; i < tasks->count; i++) {
        const struct task *task = &tasks->items[i];

        part = i % part_tasks ? part : set->tasks.count;
        if (pace_ns > 0 && task->kind == TASK_WAIT && task->category == CATEGORY_NETWORK)
            has_waited = true;
        else
            merge_task(&set->tasks, part, *task);
    }
    if (pace_ns > 0)
        vector_push(&set->tasks, (struct task){.time_ns = has_waited ? pace_ns : 1,
                                               .kind = TASK_STREAM,
                                               .category = CATEGORY_NETWORK});
    vector_push(&set->batches, (struct task_range){.first = first, .end = set->tasks.count});
}

static uint64_t line_key(const struct piece *piece)
{
    return piece->line + piece->category;
}

/*
 * A lock is seen only while a thread waits for it. So find the lines that its holder ran then, and
 * assume that they always hold it.
 */
static void find_locked_lines(struct cutting *cutting)
{
    hash_for_each (owner, cutting->workers->owners) {
        vector_for_each (each, &owner->pieces) {
            const struct piece *piece = each->piece;

            if (owner->role == OWNER_WORKER && is_work(piece))
                hash_ensure(cutting->lines, line_key(piece))->work_ns += piece->time_ns;
            else if (owner->role == OWNER_WORKER && piece->kind == PIECE_LOCK_HELD)
                hash_ensure(cutting->lines, line_key(piece))->held_ns += piece->time_ns;
        }
    }
}

static bool is_locked(const struct cutting *cutting, const struct piece *piece)
{
    const struct line_time *line = hash_find(cutting->lines, line_key(piece));
    double share = piece->kind == PIECE_CPU ? MIN_HELD_BY_CPU : MIN_HELD_BY_WAIT;

    return line && (double)line->held_ns > share * (double)line->work_ns;
}

/* Works out what the threads beside each worker add to its work. */
static void measure_helpers(struct cutting *cutting)
{
    double own_ns[CATEGORY_COUNT] = {0}, helpers_ns[CATEGORY_COUNT] = {0};
    const struct logged_step *steps = cutting->recorded->log->steps.items;
    double cpu_ns = 1, awaited_ns = 0;

    hash_for_each (owner, cutting->workers->owners) {
        vector_for_each (each, &owner->pieces) {
            const struct piece *piece = each->piece;
            /* A process's last thread to exit frees its memory, which is no work on a batch. */
            bool is_exiting = owner->key->has_exited &&
                              owner->key->known_until_ns <= steps[each->step].period.end_ns;

            if (owner->role == OWNER_WORKER && piece->kind == PIECE_HELPER_CPU && !is_exiting)
                helpers_ns[piece->category] += (double)piece->time_ns;
            if (owner->role != OWNER_WORKER || piece->kind != PIECE_CPU)
                continue;
            own_ns[piece->category] += (double)piece->time_ns;
            cpu_ns += (double)piece->time_ns;
            awaited_ns += piece->flags & PIECE_OF_HELPER ? (double)piece->time_ns : 0;
        }
    }
    double beside_ns = fmax(0, helpers_ns[CATEGORY_INPUT_CPU] - awaited_ns);
    double spinning_ns = helpers_ns[CATEGORY_CPU_CONTENTION];

    cutting->width = fmin(1 + (beside_ns + spinning_ns) / cpu_ns, fmax(1, cutting->recorded->cpus));
    cutting->handoff_ns = helpers_ns[CATEGORY_HANDOFF] / (double)cutting->workload->set.steps.count;
    if (spinning_ns > cpu_ns / MINOR_DIVISOR)
        cutting->workload->unpooled_slowdown =
            1 + beside_ns / fmax(1, cpu_ns - own_ns[CATEGORY_CPU_CONTENTION]);
}

/* The simulator finds the waits for a lock that other workers hold. */
static bool is_task(const struct cutting *cutting, const struct piece *piece)
{
    const struct recorded_loop *recorded = cutting->recorded;

    if (piece->kind != PIECE_LOCK_WAIT)
        return is_work(piece);
    return role_of(cutting->workers, owner_of(recorded->window, recorded->loop->thread,
                                              piece->other)) != OWNER_WORKER;
}

static bool is_cpu_wait(const struct piece *piece)
{
    return piece->kind == PIECE_PREEMPTED || piece->kind == PIECE_THROTTLED;
}

/* The index of the step in which the worker was started, or SIZE_MAX if that is not in the log. */
static size_t starting_step(const struct cutting *cutting, const struct thread *worker)
{
    const struct work_log *log = cutting->recorded->log;
    size_t step = vector_partition(&log->steps, each, each->period.end_ns <= worker->born_ns);

    if (cutting->workers->kind == LOADER_THREADS || worker->predates_attach ||
        step == log->steps.count || log->steps.items[step].period.start_ns > worker->born_ns)
        return SIZE_MAX;
    return step;
}

/* The index of the worker's first piece in a fetch, or 0 if no frame shows its fetches. */
static size_t first_fetch(const struct owner *worker)
{
    for (size_t i = 0; i < worker->pieces.count; i++)
        if (worker->pieces.items[i].piece->flags & PIECE_IN_FETCH)
            return i;
    return 0;
}

/* Set-up that a dataset puts off until its first batch runs lines that no later batch does. */
static bool is_late_set_up(const struct cutting *cutting, const struct piece *piece)
{
    const struct id_set *later = &cutting->recorded->window->worker_lines;

    return (piece->flags & PIECE_IS_FIRST) && piece->line && later->entries &&
           !id_set_has(later, piece->line);
}

static void push_task(task_list *tasks, const struct piece *piece, struct task task)
{
    if ((piece->flags & PIECE_CONTINUES) && tasks->count && are_alike(vector_last(tasks), &task))
        vector_last(tasks)->time_ns += task.time_ns;
    else
        vector_push(tasks, task);
}

static void add_worker(struct cutting *cutting, const struct owner *worker)
{
    size_t started_in = starting_step(cutting, worker->key);
    bool is_new = started_in != SIZE_MAX;
    size_t set_up_pieces = is_new ? first_fetch(worker) : 0;
    struct delivered batch = {.generation = is_new ? started_in : 0,
                              .worker = worker->key->index,
                              .tasks.first = cutting->tasks.count};

    if (is_new) {
        struct step_tasks *step = &cutting->workload->set.steps.items[started_in];

        step->starts_workers = step->begins_epoch = true;
        cutting->started++;
    }
    for (size_t i = 0; i < worker->pieces.count; i++) {
        const struct piece *piece = worker->pieces.items[i].piece;
        struct task task = task_of_piece(piece);

        if (piece->kind == PIECE_DELIVERY) {
            batch.tasks.end = cutting->tasks.count;
            vector_push(&cutting->delivered, batch);
            batch.tasks.first = batch.tasks.end;
            batch.number++;
            set_up_pieces = 0;
            batch.shows_fetch = false;
        }
        /* A stream's data arrives at the same pace while its reader waits for a CPU. */
        if (cutting->recorded->reads_stream && is_cpu_wait(piece))
            task.category = CATEGORY_NETWORK;
        else if (!is_task(cutting, piece))
            continue;
        batch.shows_fetch |= (piece->flags & PIECE_IN_FETCH) && piece->time_ns >= BRIEF_NS;
        task.width = (float)cutting->width;
        if (i < set_up_pieces || (is_new && !batch.number && is_late_set_up(cutting, piece))) {
            task.category = CATEGORY_WORKER_STARTUP;
            merge_task(&cutting->startup, 0, task);
            continue;
        }
        task.is_locked = is_locked(cutting, piece);
        task.needs_workers = task.category == CATEGORY_HANDOFF;
        push_task(&cutting->tasks, piece, task);
        if (is_measured(cutting->workload, worker->pieces.items[i].step))
            push_task(&cutting->after_warm_up, piece, task);
    }
    cutting->ends_mid_batch |= batch.shows_fetch && vector_last(&worker->pieces)->step + 1 ==
                                                        cutting->recorded->log->steps.count;
}

static double sum_ns(const task_list *tasks)
{
    double total_ns = 0;

    vector_for_each (task, tasks)
        total_ns += task->time_ns;
    return total_ns;
}

/* Empties `tasks`. */
static void finish_batch(struct cutting *cutting, task_list *tasks)
{
    vector_push(tasks, (struct task){.time_ns = cutting->handoff_ns,
                                     .width = 1,
                                     .kind = TASK_CPU,
                                     .category = CATEGORY_HANDOFF,
                                     .needs_workers = true});
    add_batch(&cutting->workload->set, tasks, cutting->recorded->reads_stream ? sum_ns(tasks) : 0);
    tasks->count = 0;
}

/* The order in which the loop takes the batches. */
static int compare_delivered(const void *left, const void *right)
{
    const struct delivered *a = left, *b = right;

    return COMPARE(a->generation, b->generation) ?: COMPARE(a->number, b->number) ?: COMPARE(a->worker, b->worker);
}

/* A worker also sends messages that are not batches, when an epoch ends and when it exits. */
static void drop_empty_deliveries(struct cutting *cutting)
{
    size_t surplus = sub_sat(cutting->delivered.count, cutting->workload->set.steps.count),
           kept = 0;
    double mean_ns = sum_ns(&cutting->tasks) / (double)max_u64(cutting->delivered.count, 1);

    vector_for_each (batch, &cutting->delivered) {
        double time_ns = 0;

        for (size_t i = batch->tasks.first; i < batch->tasks.end; i++)
            time_ns += cutting->tasks.items[i].time_ns;
        if (surplus && time_ns < mean_ns / (batch->shows_fetch ? MINOR_DIVISOR : 2))
            surplus--;
        else
            cutting->delivered.items[kept++] = *batch;
    }
    cutting->delivered.count = kept;
}

/* Whether about one batch was delivered for each step, apart from those that were prefetched. */
static bool has_delivery_per_step(const struct cutting *cutting)
{
    double steps = (double)cutting->workload->set.steps.count;
    double surplus = (double)cutting->delivered.count - steps;
    double prefetched = 2.0 * (double)max_u64(cutting->workers->count, cutting->started);

    return cutting->workers->kind == LOADER_DATALOADER && cutting->delivered.count &&
           surplus >= -steps / MINOR_DIVISOR && surplus <= steps / MINOR_DIVISOR + prefetched;
}

static void cut_at_deliveries(struct cutting *cutting)
{
    struct task_set *set = &cutting->workload->set;
    task_list tasks = {0};

    vector_sort(&cutting->delivered, compare_delivered);
    vector_for_each (batch, &cutting->delivered) {
        for (size_t i = batch->tasks.first; i < batch->tasks.end; i++)
            vector_push(&tasks, cutting->tasks.items[i]);
        finish_batch(cutting, &tasks);
    }
    vector_deinit(&tasks);
    /* A loop that stops after so many steps leaves the loader in the middle of its work. */
    set->has_more_batches |= cutting->ends_mid_batch || cutting->delivered.count > set->steps.count;
}

/* How much of a batch's allotted time a task uses up. */
static double counted_ns(const struct task *task, double allotted_ns)
{
    return task->kind == TASK_WAIT ? fmin(task->time_ns, allotted_ns) : task->time_ns;
}

static double find_allotted_ns(const task_list *all, size_t batches)
{
    double allotted_ns = sum_ns(all) / (double)batches;

    for (int round = 0; round < 8; round++) {
        double total_ns = 0;

        vector_for_each (task, all)
            total_ns += counted_ns(task, allotted_ns);
        allotted_ns = total_ns / (double)batches;
    }
    return allotted_ns;
}

static void cut_evenly(struct cutting *cutting, const task_list *all, size_t batches)
{
    double allotted_ns = find_allotted_ns(all, batches), room_ns = allotted_ns;
    const struct task_set *set = &cutting->workload->set;
    task_list tasks = {0};

    vector_for_each (task, all) {
        double left_ns = counted_ns(task, allotted_ns), excess_ns = task->time_ns - left_ns;

        while (left_ns > 0) {
            bool is_last = set->batches.count + 1 == batches;
            double part_ns = is_last ? left_ns : fmin(left_ns, room_ns);

            vector_push(&tasks, *task);
            vector_last(&tasks)->time_ns = part_ns + excess_ns;
            excess_ns = 0;
            left_ns -= part_ns;
            room_ns -= part_ns;
            if (room_ns <= 0 && !is_last) {
                finish_batch(cutting, &tasks);
                room_ns = allotted_ns;
            }
        }
    }
    finish_batch(cutting, &tasks);
    vector_deinit(&tasks);
}

/* Whether the warm-up did far more than prefetch, as when it fills a shuffle buffer or a cache. */
static bool has_heavy_warm_up(const struct cutting *cutting)
{
    const struct workload *workload = cutting->workload;
    double later_ns = sum_ns(&cutting->after_warm_up);
    size_t usual = workload->set.steps.count - workload->steps + 4 * (size_t)workload->workers;

    return sum_ns(&cutting->tasks) - later_ns > (double)usual * later_ns / (double)workload->steps;
}

void cut_into_batches(struct workload *workload, const struct recorded_loop *recorded,
                      const struct workers *workers)
{
    struct cutting cutting = {.workload = workload, .recorded = recorded, .workers = workers};
    struct task_set *set = &workload->set;

    find_locked_lines(&cutting);
    measure_helpers(&cutting);
    hash_for_each (owner, workers->owners)
        if (owner->role == OWNER_WORKER)
            add_worker(&cutting, owner);
    drop_empty_deliveries(&cutting);
    if (has_delivery_per_step(&cutting) && !recorded->cuts_evenly)
        cut_at_deliveries(&cutting);
    else if (has_heavy_warm_up(&cutting))
        cut_evenly(&cutting, &cutting.after_warm_up, workload->steps);
    else
        cut_evenly(&cutting, &cutting.tasks, set->steps.count);
    set->worker_startup.first = set->tasks.count;
    vector_for_each (task, &cutting.startup) {
        task->time_ns /= (double)cutting.started;
        vector_push(&set->tasks, *task);
    }
    set->worker_startup.end = set->tasks.count;
    hash_destroy(cutting.lines, free);
    vector_deinit(&cutting.tasks);
    vector_deinit(&cutting.after_warm_up);
    vector_deinit(&cutting.startup);
    vector_deinit(&cutting.delivered);
}
