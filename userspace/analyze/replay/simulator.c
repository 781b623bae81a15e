// SPDX-License-Identifier: BSD-2-Clause
/*
 * A discrete-event simulation of the step thread and the workers. Between two events, every task
 * advances at a fixed rate, which depends on how many others want the CPUs or the GIL.
 */
#include "analyze/replay/simulator.h"

#include <math.h>

#include "analyze/core/thresholds.h"

#define BATCHES_PER_WORKER 2 /* PyTorch's default prefetch_factor */
#define QUOTA_PERIOD_NS 100e6
/* Each event costs about as much as ten workers do, and one more for each worker. */
#define MAX_QUOTA_PERIODS(workers) (200000.0 / (10 + (workers)))
/* Even code that mostly runs without the GIL has to get it back between calls. */
#define MIN_TRAINER_GIL 0.3
#define SATURATED 0.85 /* a lock that is held for this share of the time sets the pace */
#define NEGLIGIBLE_NS 1e-3

enum actor_state {
    ACTOR_BETWEEN_TASKS,
    ACTOR_IN_TASK,
    ACTOR_IDLE,
    ACTOR_AWAITS_LOCK,
    ACTOR_AWAITS_BATCH,
    ACTOR_IN_HANDOFF,
    ACTOR_AWAITS_GPU,
};

/* The step thread or a worker. */
struct actor {
    enum actor_state state;
    struct task_range todo; /* the first is the task in progress */
    double left_ns;
    double rate;
    double stream_ns; /* when its last TASK_STREAM ended */
    size_t batch;     /* the batch that a worker is making, or SIZE_MAX */
    size_t turn;      /* the batch that a worker makes next, if they take turns */
    uint64_t ticket;  /* its place in the queue for the lock */
};

struct simulation {
    const struct task_set *set;
    const struct machine *machine;
    double now_ns;

    struct actor trainer;
    size_t step;
    struct task_range rest_of_step; /* while the step thread makes a batch itself */
    bool is_loading;

    struct actor *workers;
    struct actor **makers; /* for each step, the worker that finished its batch, or NULL */
    size_t taken, unassigned, epoch_end; /* numbers of batches */
    const struct actor *lock_holder;
    uint64_t tickets;

    double gpu_free_ns, earlier_gpu_free_ns; /* the latter is for the previous step's work */
    double quota_period_ns, refill_ns, budget_ns;

    double cpu_share; /* what a running thread gets of a CPU */
    double used_cpus;

    struct outcome outcome;
    double starved_ns, locked_ns;
    double trainer_ns[CATEGORY_COUNT], workers_ns[CATEGORY_COUNT], gpu_ns[CATEGORY_COUNT];
};

static const struct task *task_of(const struct simulation *sim, const struct actor *actor)
{
    return &sim->set->tasks.items[actor->todo.first];
}

static bool is_on_cpu(const struct simulation *sim, const struct actor *actor)
{
    return actor->state == ACTOR_IN_TASK && task_of(sim, actor)->kind == TASK_CPU;
}

static bool is_measuring(const struct simulation *sim)
{
    return sim->set->steps.items[sim->step].is_measured;
}

static struct task_range batch_tasks(const struct simulation *sim, size_t batch)
{
    return sim->set->batches.items[batch % sim->set->batches.count];
}

static void begin_task(struct simulation *sim, struct actor *actor)
{
    const struct task *task = task_of(sim, actor);

    actor->state = ACTOR_IN_TASK;
    actor->left_ns = task->time_ns;
    if (task->kind != TASK_STREAM)
        return;
    actor->stream_ns = fmax(actor->stream_ns + task->time_ns, sim->now_ns);
    actor->left_ns = actor->stream_ns - sim->now_ns;
}

/* The workers. */

static void pass_lock_on(struct simulation *sim)
{
    struct actor *next = NULL;

    for (struct actor *worker = sim->workers; worker < sim->workers + sim->machine->workers;
         worker++)
        if (worker->state == ACTOR_AWAITS_LOCK && (!next || worker->ticket < next->ticket))
            next = worker;
    sim->lock_holder = next;
    if (next)
        begin_task(sim, next);
}

static bool assign_batch(struct simulation *sim, struct actor *worker)
{
    size_t *next = sim->machine->takes_turns ? &worker->turn : &sim->unassigned;

    if (*next >= sim->epoch_end ||
        *next >= sim->taken + (size_t)BATCHES_PER_WORKER * sim->machine->workers)
        return false;
    worker->batch = *next;
    worker->todo = batch_tasks(sim, *next);
    *next += sim->machine->takes_turns ? sim->machine->workers : 1;
    return true;
}

/* Takes a worker that is idle or between tasks as far as it can go in no time. */
static void settle_worker(struct simulation *sim, struct actor *worker)
{
    for (;;) {
        bool has_task = worker->todo.first < worker->todo.end;

        if (has_task && task_of(sim, worker)->time_ns <= 0) {
            worker->todo.first++;
            continue;
        }
        if (sim->lock_holder == worker && !(has_task && task_of(sim, worker)->is_locked))
            pass_lock_on(sim);
        if (has_task)
            break;
        if (worker->batch < sim->set->steps.count)
            sim->makers[worker->batch] = worker;
        worker->batch = SIZE_MAX;
        worker->state = ACTOR_IDLE;
        if (!assign_batch(sim, worker))
            return;
    }
    if (task_of(sim, worker)->is_locked && !sim->lock_holder)
        sim->lock_holder = worker;
    if (task_of(sim, worker)->is_locked && sim->lock_holder != worker) {
        worker->state = ACTOR_AWAITS_LOCK;
        worker->ticket = sim->tickets++;
    } else {
        begin_task(sim, worker);
    }
}

static void settle_workers(struct simulation *sim)
{
    for (struct actor *worker = sim->workers; worker < sim->workers + sim->machine->workers;
         worker++)
        if (worker->state == ACTOR_BETWEEN_TASKS || worker->state == ACTOR_IDLE)
            settle_worker(sim, worker);
}

static void begin_epoch(struct simulation *sim)
{
    const struct step_tasks *steps = sim->set->steps.items;

    sim->epoch_end = sim->step + 1;
    while (sim->epoch_end < sim->set->steps.count && !steps[sim->epoch_end].begins_epoch)
        sim->epoch_end++;
    if (sim->epoch_end == sim->set->steps.count && sim->set->has_more_batches)
        sim->epoch_end = SIZE_MAX;
    for (size_t i = 0; i < sim->machine->workers; i++) {
        struct actor *worker = &sim->workers[i];

        worker->turn = sim->step + i;
        worker->stream_ns = sim->now_ns;
        if (steps[sim->step].starts_workers && worker->state == ACTOR_IDLE)
            worker->todo = sim->set->worker_startup;
    }
}

/* The step thread. */

static void ask_for_batch(struct simulation *sim)
{
    struct actor *trainer = &sim->trainer;

    trainer->todo.first++;
    if (!sim->machine->workers) {
        sim->rest_of_step = trainer->todo;
        trainer->todo = batch_tasks(sim, sim->step);
        sim->is_loading = true;
        return;
    }
    if (sim->step == sim->epoch_end)
        begin_epoch(sim);
    trainer->state = ACTOR_AWAITS_BATCH;
    settle_workers(sim);
}

static void await_gpu(struct simulation *sim, double until_ns)
{
    sim->trainer.state = ACTOR_AWAITS_GPU;
    sim->trainer.left_ns = until_ns - sim->now_ns;
}

static void end_task_list(struct simulation *sim)
{
    if (sim->is_loading) {
        sim->trainer.todo = sim->rest_of_step;
        sim->is_loading = false;
        return;
    }
    /* The GPU's queue is bounded, so the host can be only about a step ahead. */
    if (sim->earlier_gpu_free_ns > sim->now_ns) {
        await_gpu(sim, sim->earlier_gpu_free_ns);
        sim->earlier_gpu_free_ns = 0;
        return;
    }
    sim->earlier_gpu_free_ns = sim->gpu_free_ns;
    if (++sim->step < sim->set->steps.count)
        sim->trainer.todo = sim->set->steps.items[sim->step].tasks;
}

static void start_next_task(struct simulation *sim)
{
    struct actor *trainer = &sim->trainer;
    const struct task *task = task_of(sim, trainer);

    if (task->kind == TASK_TAKE_BATCH) {
        ask_for_batch(sim);
        return;
    }
    if (task->kind == TASK_LAUNCH) {
        sim->gpu_free_ns = fmax(sim->gpu_free_ns, sim->now_ns) + task->time_ns;
        sim->gpu_ns[task->category] += is_measuring(sim) ? task->time_ns : 0;
    } else if (task->kind == TASK_GPU_WAIT && sim->gpu_free_ns > sim->now_ns) {
        await_gpu(sim, sim->gpu_free_ns);
    } else if (task->time_ns > 0) {
        begin_task(sim, trainer);
        if (sim->is_loading && !task->is_locked && task->kind != TASK_STREAM)
            trainer->left_ns /= sim->machine->spread;
        return;
    }
    trainer->todo.first++;
}

/* Takes the step thread as far as it can go in no time. Returns false after the last step. */
static bool settle_trainer(struct simulation *sim)
{
    struct actor *trainer = &sim->trainer;

    while (sim->step < sim->set->steps.count) {
        if (trainer->state == ACTOR_AWAITS_BATCH && sim->makers[sim->step]) {
            trainer->state = ACTOR_IN_HANDOFF;
            trainer->left_ns = sim->machine->handoff_ns;
        }
        if (trainer->state == ACTOR_IN_HANDOFF &&
            (trainer->left_ns <= 0 || !is_on_cpu(sim, sim->makers[sim->step]))) {
            trainer->state = ACTOR_BETWEEN_TASKS;
            sim->taken++;
            settle_workers(sim);
        }
        if (trainer->state != ACTOR_BETWEEN_TASKS)
            return true;
        if (trainer->todo.first == trainer->todo.end)
            end_task_list(sim);
        else
            start_next_task(sim);
    }
    return false;
}

/* Sharing the CPUs and the GIL. */

static double trainer_width(const struct simulation *sim)
{
    if (!is_on_cpu(sim, &sim->trainer))
        return 0;
    const struct task *task = task_of(sim, &sim->trainer);

    return task->width * (sim->is_loading && !task->is_locked ? sim->machine->spread : 1);
}

static double find_trainer_rate(const struct simulation *sim, double workers_gil)
{
    const struct machine *machine = sim->machine;

    if (sim->is_loading)
        return fmin(sim->cpu_share, 1 / fmax(1, machine->spread * machine->worker_gil));
    double gil_share = 1 / (1 + workers_gil * fmax(machine->trainer_gil, MIN_TRAINER_GIL));
    /* What the thread would get if there were no workers. */
    double alone = fmin(1, machine->cpus / (trainer_width(sim) + machine->outside_load));
    double share = fmin(sim->cpu_share / alone, gil_share);

    /* A pool goes at the pace of its slowest thread, which has to share a CPU with a whole worker.
     */
    if (trainer_width(sim) >= MIN_POOL_WIDTH && sim->cpu_share < alone)
        share = fmin(share, 1 / ceil(alone / sim->cpu_share));
    return alone * pow(share, machine->sensitivity);
}

static bool is_throttled(const struct simulation *sim)
{
    return sim->machine->quota_cpus > 0 && sim->budget_ns <= NEGLIGIBLE_NS;
}

static void set_rates(struct simulation *sim)
{
    const struct machine *machine = sim->machine;
    double own_width = trainer_width(sim), workers_width = 0, workers_gil = 0;

    for (const struct actor *worker = sim->workers; worker < sim->workers + machine->workers;
         worker++) {
        if (is_on_cpu(sim, worker)) {
            workers_width += task_of(sim, worker)->width;
            workers_gil += machine->worker_gil;
        }
    }
    /* Threads that queue for the GIL want no CPU. */
    double gil_share = 1 / fmax(1, workers_gil + (own_width > 0 ? machine->trainer_gil : 0));
    double others = workers_width * gil_share + machine->outside_load;

    sim->cpu_share = machine->cpus / fmax(machine->cpus, own_width + others);
    sim->trainer.rate = own_width > 0 ? find_trainer_rate(sim, workers_gil) : 1;
    /* A pool spins through the time that it loses, but a thread that waits for the GIL sleeps. */
    double own_cpus =
        own_width * fmax(sim->trainer.rate,
                         own_width >= MIN_POOL_WIDTH || workers_gil <= 0 ? sim->cpu_share : 0);
    double rate = gil_share * fmin(1, (machine->cpus - own_cpus) / fmax(others, 1e-9));

    rate = fmax(rate, gil_share * sim->cpu_share / 4);
    rate /= 1 + machine->latency;
    sim->used_cpus = own_cpus + workers_width * rate;
    if (is_throttled(sim)) {
        sim->used_cpus = rate = 0;
        sim->trainer.rate = own_width > 0 ? 0 : 1;
    }
    for (struct actor *worker = sim->workers; worker < sim->workers + machine->workers; worker++)
        worker->rate = is_on_cpu(sim, worker) ? rate : 1;
}

/* Passing time. */

static bool has_timer(const struct actor *actor)
{
    return actor->state == ACTOR_IN_TASK || actor->state == ACTOR_IN_HANDOFF ||
           actor->state == ACTOR_AWAITS_GPU;
}

static double time_left_ns(const struct actor *actor)
{
    return has_timer(actor) && actor->rate > 0 ? actor->left_ns / actor->rate : INFINITY;
}

static double time_to_next_event(const struct simulation *sim)
{
    double time_ns = time_left_ns(&sim->trainer);

    for (size_t i = 0; i < sim->machine->workers; i++)
        time_ns = fmin(time_ns, time_left_ns(&sim->workers[i]));
    if (sim->machine->quota_cpus <= 0)
        return time_ns;
    if (sim->used_cpus > 0)
        time_ns = fmin(time_ns, sim->budget_ns / sim->used_cpus);
    return fmin(time_ns, sim->refill_ns);
}

/* Divides an actor's time between its task and whatever holds it back. */
static void account_for_task(struct simulation *sim, const struct actor *actor, double time_ns)
{
    bool is_trainer = actor == &sim->trainer;
    double *by_category = is_trainer ? sim->trainer_ns : sim->workers_ns;
    struct delays *delays = &sim->outcome.delays;
    double delay_ns = time_ns * (1 - actor->rate);
    double cpu_ns = fmin(delay_ns, time_ns * (1 - sim->cpu_share / (1 + sim->machine->latency)));
    enum category category = task_of(sim, actor)->category;

    by_category[category] += time_ns - delay_ns;
    if (delay_ns <= 0)
        return;
    if (is_throttled(sim)) {
        delays->throttled_ns += delay_ns;
        by_category[CATEGORY_CPU_QUOTA] += delay_ns;
        return;
    }
    if (sim->machine->worker_gil <= 0)
        cpu_ns = delay_ns;
    delays->cpu_ns += cpu_ns;
    if (is_trainer && !sim->is_loading) {
        delays->trainer_ns += delay_ns;
    } else {
        delays->workers_ns += cpu_ns;
        delays->gil_ns += delay_ns - cpu_ns;
    }
    by_category[CATEGORY_GIL] += delay_ns - cpu_ns;
    if (sim->machine->outside_load >= sim->machine->cpus / 2)
        by_category[CATEGORY_CPU_CONTENTION] += cpu_ns;
    else
        by_category[is_trainer ? CATEGORY_INPUT_CPU : category] += cpu_ns;
}

static void account_for(struct simulation *sim, double time_ns)
{
    sim->outcome.total_ns += time_ns;
    sim->locked_ns += sim->lock_holder ? time_ns : 0;
    for (size_t i = 0; i < sim->machine->workers; i++)
        if (sim->workers[i].state == ACTOR_IN_TASK)
            account_for_task(sim, &sim->workers[i], time_ns);
    if (sim->trainer.state == ACTOR_IN_TASK) {
        account_for_task(sim, &sim->trainer, time_ns);
    } else if (sim->trainer.state == ACTOR_IN_HANDOFF) {
        sim->outcome.delays.handoff_ns += time_ns;
        sim->trainer_ns[CATEGORY_INPUT_CPU] += time_ns;
    } else if (sim->trainer.state == ACTOR_AWAITS_BATCH && sim->gpu_free_ns <= sim->now_ns) {
        if (sim->set->steps.items[sim->step].starts_workers)
            sim->trainer_ns[CATEGORY_WORKER_STARTUP] += time_ns;
        else
            sim->starved_ns += time_ns;
    }
}

static void advance_actor(struct actor *actor, double time_ns)
{
    if (!has_timer(actor))
        return;
    /* Compare the times, since rounding could leave a remainder for ever. */
    if (time_left_ns(actor) > time_ns + NEGLIGIBLE_NS) {
        actor->left_ns -= time_ns * actor->rate;
        return;
    }
    actor->left_ns = 0;
    if (actor->state == ACTOR_IN_TASK)
        actor->todo.first++;
    if (actor->state != ACTOR_IN_HANDOFF)
        actor->state = ACTOR_BETWEEN_TASKS;
}

static void advance(struct simulation *sim, double time_ns)
{
    if (is_measuring(sim))
        account_for(sim, time_ns);
    advance_actor(&sim->trainer, time_ns);
    for (size_t i = 0; i < sim->machine->workers; i++)
        advance_actor(&sim->workers[i], time_ns);
    sim->now_ns += time_ns;
    if (sim->machine->quota_cpus <= 0)
        return;
    sim->budget_ns -= sim->used_cpus * time_ns;
    sim->refill_ns -= time_ns;
    if (sim->refill_ns <= NEGLIGIBLE_NS) {
        sim->refill_ns = sim->quota_period_ns;
        sim->budget_ns = sim->quota_period_ns * sim->machine->quota_cpus;
    }
}

/* In a very long run, the kernel's period would make too many events, and hardly matters. */
static double choose_quota_period(const struct task_set *set, const struct machine *machine)
{
    double total_ns = 0;

    vector_for_each (task, &set->tasks)
        total_ns += task->time_ns * fmax(1, task->width / fmin(1, machine->quota_cpus));
    if (set->has_more_batches)
        total_ns *= 1 + (double)BATCHES_PER_WORKER * machine->workers / (double)set->batches.count;
    return fmax(QUOTA_PERIOD_NS, total_ns / MAX_QUOTA_PERIODS(machine->workers));
}

static enum category largest_of(const double times_ns[CATEGORY_COUNT])
{
    enum category largest = CATEGORY_COMPUTE;

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        largest = times_ns[category] > times_ns[largest] ? category : largest;
    return largest;
}

static enum category find_limit(const struct simulation *sim)
{
    double total_ns = sim->outcome.total_ns;
    enum category on_gpu = largest_of(sim->gpu_ns), own = largest_of(sim->trainer_ns);

    if (sim->starved_ns > total_ns / MINOR_DIVISOR)
        return sim->locked_ns > SATURATED * total_ns ? CATEGORY_LOCK : largest_of(sim->workers_ns);
    return sim->gpu_ns[on_gpu] > fmin(sim->trainer_ns[own], SATURATED * total_ns) ? on_gpu : own;
}

struct outcome simulate(const struct task_set *set, const struct machine *machine)
{
    AUTO_FREE struct actor *workers = allocate(machine->workers + 1, sizeof(*workers));
    AUTO_FREE struct actor **makers = allocate(set->steps.count, sizeof(struct actor *));
    struct simulation sim = {
        .set = set,
        .machine = machine,
        .trainer.todo = set->steps.items[0].tasks,
        .workers = workers,
        .makers = makers,
    };

    for (size_t i = 0; i < machine->workers; i++)
        workers[i] = (struct actor){.state = ACTOR_IDLE, .batch = SIZE_MAX};
    if (machine->quota_cpus > 0) {
        sim.refill_ns = sim.quota_period_ns = choose_quota_period(set, machine);
        sim.budget_ns = sim.quota_period_ns * machine->quota_cpus;
    }
    while (settle_trainer(&sim)) {
        set_rates(&sim);
        advance(&sim, time_to_next_event(&sim));
        settle_workers(&sim);
    }
    sim.outcome.warm_up_ns = sim.now_ns - sim.outcome.total_ns;
    sim.outcome.limit = find_limit(&sim);
    return sim.outcome;
}
