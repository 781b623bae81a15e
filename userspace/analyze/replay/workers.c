// SPDX-License-Identifier: BSD-2-Clause
/*
 * A worker is one of a DataLoader's processes, or something that the step thread waited for while
 * it got a batch, or something that runs the same code as those. If the loop never waited, the
 * workers are the Python threads or processes that it keeps giving work to.
 */
#include "analyze/replay/workers.h"

#include <math.h>

/* A program that lives for fewer steps than this is a helper of one batch, not a worker. */
#define MIN_WORKER_STEPS 3
/* A thread with this many times less work than the busiest only hands the work out. */
#define DISPATCHER_DIVISOR 8
/* A process with this many times less belongs to another loader, which has only just begun. */
#define BYSTANDER_DIVISOR 20
/* Other stages of a pipeline may keep up to this much of a thread busy. */
#define SIDE_THREADS 0.35

static void gather_owners(struct workers *workers, const struct work_log *log)
{
    for (size_t i = 0; i < log->steps.count; i++) {
        vector_for_each (piece, &log->steps.items[i].others) {
            struct owner *owner = hash_ensure(workers->owners, piece->owner);

            vector_push(&owner->pieces, (struct owned_piece){.piece = piece, .step = i});
            owner->prompts += piece->kind == PIECE_PROMPT;
            if (!is_work(piece))
                continue;
            owner->work_ns += piece->time_ns;
            owner->evaluation_ns += piece->flags & PIECE_IN_EVALUATION ? piece->time_ns : 0;
        }
        vector_for_each (piece, &log->steps.items[i].path) {
            bool is_input = piece->flags & PIECE_OF_INPUT;

            if (is_work(piece))
                hash_ensure(workers->owners, piece->owner)->on_path_ns[is_input] += piece->time_ns;
        }
    }
}

static bool is_process(const struct owner *owner, const struct loop *loop)
{
    return owner->key->pid != loop->thread->pid;
}

static bool could_be_worker(const struct owner *owner, const struct thread_window *window,
                            const struct loop *loop)
{
    if (!owner->key || owner->key == loop->thread || owner->evaluation_ns >= owner->work_ns / 2)
        return false;
    if (!is_process(owner, loop))
        return owner->on_path_ns[false] <= owner->work_ns / MINOR_DIVISOR;
    return thread_recent_past_of(window, owner->key)->is_loader_worker ||
           (is_worker_process(window, owner->key) &&
            vector_last(&owner->pieces)->step - owner->pieces.items[0].step + 1 >=
                MIN_WORKER_STEPS);
}

static bool is_known_worker(const struct owner *owner, const struct thread_window *window)
{
    return thread_recent_past_of(window, owner->key)->is_loader_worker ||
           owner->on_path_ns[true] > owner->on_path_ns[false];
}

/* What identifies a piece's code: its line or, without one, the thread's name and creator. */
static uint64_t code_id(const struct piece *piece)
{
    const struct thread *thread = piece->owner;

    /* Frameworks have threads that only sleep and poll. */
    if (piece->line || piece->category == CATEGORY_SLEEP)
        return piece->line;
    return (uintptr_t)thread->name +
           (thread->name == thread->leader->name ? (uintptr_t)thread->creator : 0);
}

static bool runs_same_code(const struct owner *owner, const struct id_set *code)
{
    uint64_t same_ns = 0;

    vector_for_each (each, &owner->pieces)
        if (is_work(each->piece) && code_id(each->piece) && id_set_has(code, code_id(each->piece)))
            same_ns += each->piece->time_ns;
    return same_ns > owner->work_ns / 2;
}

/* Whether the loop never waited for a worker, but gave others work in many of its steps. */
static bool has_only_prompted_workers(const struct workers *workers, const struct work_log *log,
                                      const struct thread_window *window, const struct loop *loop)
{
    size_t prompts = 0;

    hash_for_each (owner, workers->owners) {
        if (!could_be_worker(owner, window, loop))
            continue;
        if (is_known_worker(owner, window))
            return false;
        prompts += owner->prompts;
    }
    return prompts > log->steps.count / 4;
}

/* A healthy loop seldom waits, so most of its workers are known only by their code. */
static void mark_workers(struct workers *workers, const struct work_log *log,
                         const struct thread_window *window, const struct loop *loop)
{
    CLEANUP(id_set_deinit) struct id_set code = {0};
    bool goes_by_prompts = has_only_prompted_workers(workers, log, window, loop);

    hash_for_each (owner, workers->owners) {
        if (!could_be_worker(owner, window, loop) ||
            !(goes_by_prompts ? owner->prompts > 0 : is_known_worker(owner, window)))
            continue;
        owner->role = OWNER_WORKER;
        vector_for_each (each, &owner->pieces)
            if (is_work(each->piece))
                id_set_add(&code, code_id(each->piece));
    }
    hash_for_each (owner, workers->owners)
        if (!owner->role && could_be_worker(owner, window, loop) && runs_same_code(owner, &code))
            owner->role = OWNER_WORKER;
}

static enum loader_kind find_kind(const struct workers *workers, const struct thread_window *window,
                                  const struct loop *loop)
{
    uint64_t work_ns[2] = {0}, inline_ns = 0;

    hash_for_each (owner, workers->owners) {
        if (owner->key == loop->thread)
            inline_ns = owner->on_path_ns[true];
        if (!owner->role)
            continue;
        if (thread_recent_past_of(window, owner->key)->is_loader_worker)
            return LOADER_DATALOADER;
        work_ns[is_process(owner, loop)] += owner->work_ns;
    }
    if (work_ns[true] + work_ns[false] <= inline_ns / 2)
        return LOADER_INLINE;
    return work_ns[true] > work_ns[false] / 2 ? LOADER_PROCESSES : LOADER_THREADS;
}

/* The most workers that were alive at the end of a step. */
static unsigned count_alive(const struct workers *workers, const struct work_log *log)
{
    AUTO_FREE int *changes = allocate(log->steps.count + 1, sizeof(*changes));
    uint64_t busiest_ns = 0;
    unsigned divisor = workers->kind == LOADER_THREADS ? DISPATCHER_DIVISOR : BYSTANDER_DIVISOR;
    int alive = 0, most = 1;

    hash_for_each (owner, workers->owners)
        if (owner->role == OWNER_WORKER)
            busiest_ns = max_u64(busiest_ns, owner->work_ns);
    hash_for_each (owner, workers->owners) {
        const struct thread *thread = owner->key;

        if (owner->role != OWNER_WORKER || owner->work_ns < busiest_ns / divisor)
            continue;
        changes[vector_partition(&log->steps, step, step->period.end_ns <= thread->born_ns)]++;
        if (thread->has_exited)
            changes[vector_partition(&log->steps, step,
                                     step->period.end_ns <= thread->known_until_ns)]--;
    }
    for (size_t i = 0; i < log->steps.count; i++) {
        alive += changes[i];
        most = alive > most ? alive : most;
    }
    return (unsigned)most;
}

/* A pool may have far more threads than it lets work, so count how many were busy at once. */
static unsigned count_busy(const struct workers *workers, const struct work_log *log)
{
    AUTO_FREE uint64_t *busy_ns = allocate(log->steps.count, sizeof(*busy_ns));
    double most = 1, total_ns = 0, loop_ns = 1, awaited_ns = 0;

    hash_for_each (owner, workers->owners)
        vector_for_each (each, &owner->pieces)
            if (owner->role == OWNER_WORKER && each->piece->kind != PIECE_LOCK_HELD &&
                each->piece->kind != PIECE_HELPER_CPU)
                busy_ns[each->step] += each->piece->time_ns;
    hash_for_each (owner, workers->owners)
        awaited_ns += owner->role == OWNER_WORKER ? (double)owner->on_path_ns[true] : 0;
    for (size_t i = 1; i < log->steps.count; i++) {
        total_ns += (double)busy_ns[i];
        loop_ns += (double)period_length(log->steps.items[i].period);
    }
    /* Workers that the loop mostly waits for are nearly always all busy. */
    if (awaited_ns > loop_ns / 3)
        return (unsigned)fmax(
            1, fmin(ceil(total_ns / loop_ns - SIDE_THREADS), HASH_COUNT(workers->owners)));
    /* Otherwise they are while they fill the queue. One short step alone shows too little. */
    for (size_t i = 0; i < log->steps.count; i++) {
        uint64_t work_ns = 0, length_ns = 1;

        for (size_t j = sub_sat(i, MIN_WORKER_STEPS); j <= i; j++) {
            work_ns += busy_ns[j];
            length_ns += period_length(log->steps.items[j].period);
        }
        most = fmax(most, (double)work_ns / (double)length_ns);
    }
    return (unsigned)fmin(ceil(most - SIDE_THREADS), HASH_COUNT(workers->owners));
}

struct workers find_workers(const struct work_log *log, const struct thread_window *window,
                            const struct loop *loop)
{
    struct workers workers = {0};

    gather_owners(&workers, log);
    mark_workers(&workers, log, window, loop);
    workers.kind = find_kind(&workers, window, loop);
    hash_for_each (owner, workers.owners) {
        if (!owner->role)
            continue;
        if (workers.kind == LOADER_INLINE)
            owner->role = OWNER_OTHER;
        else if (is_process(owner, loop) != (workers.kind != LOADER_THREADS))
            owner->role = OWNER_RELAY;
    }
    if (workers.kind == LOADER_INLINE)
        return workers;
    workers.count = count_alive(&workers, log);
    /* Threads that are started afresh for each batch are never alive at the end of a step. */
    if (workers.kind == LOADER_THREADS && (is_tf_data_method(loop->method) || workers.count == 1))
        workers.count = count_busy(&workers, log);
    return workers;
}

static void owner_destroy(struct owner *owner)
{
    vector_deinit(&owner->pieces);
    free(owner);
}

void workers_deinit(struct workers *workers)
{
    hash_destroy(workers->owners, owner_destroy);
}

enum owner_role role_of(const struct workers *workers, const struct thread *owner)
{
    const struct owner *found = hash_find(workers->owners, owner);

    return found ? found->role : OWNER_OTHER;
}
