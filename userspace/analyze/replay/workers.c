// SPDX-License-Identifier: BSD-2-Clause
/*
 * A worker is one of a DataLoader's processes, or something that the step thread waited for while
 * it got a batch, or something that runs the same code as those.
 */
#include "analyze/replay/workers.h"

#include <math.h>

/* A program that lives for fewer steps than this is a helper of one batch, not a worker. */
#define MIN_WORKER_STEPS 3
/* A thread with this many times less work than the busiest only hands the work out. */
#define DISPATCHER_DIVISOR 8

static void gather_owners(struct workers *workers, const struct work_log *log)
{
    for (size_t i = 0; i < log->steps.count; i++) {
        vector_for_each (piece, &log->steps.items[i].others) {
            struct owner *owner = hash_ensure(workers->owners, piece->owner);

            vector_push(&owner->pieces, (struct owned_piece){.piece = piece, .step = i});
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
            vector_last(&owner->pieces)->step - owner->pieces.items[0].step + 1 >= MIN_WORKER_STEPS);
}

static bool is_known_worker(const struct owner *owner, const struct thread_window *window)
{
    return thread_recent_past_of(window, owner->key)->is_loader_worker ||
           owner->on_path_ns[true] > owner->on_path_ns[false];
}

/* What identifies a piece's code: its line or, without one, the name of a framework's thread. */
static uint64_t code_id(const struct piece *piece)
{
    const struct thread *thread = piece->owner;

    return piece->line ?: (thread->name != thread->leader->name ? (uintptr_t)thread->name : 0);
}

static bool runs_same_code(const struct owner *owner, const struct id_set *code)
{
    uint64_t same_ns = 0;

    vector_for_each (each, &owner->pieces)
        if (is_work(each->piece) && code_id(each->piece) && id_set_has(code, code_id(each->piece)))
            same_ns += each->piece->time_ns;
    return same_ns > owner->work_ns / 2;
}

/* A healthy loop seldom waits, so most of its workers are known only by their code. */
static void mark_workers(struct workers *workers, const struct thread_window *window,
                         const struct loop *loop)
{
    CLEANUP(id_set_deinit) struct id_set code = {0};

    hash_for_each (owner, workers->owners) {
        if (!could_be_worker(owner, window, loop) || !is_known_worker(owner, window))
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
    int alive = 0, most = 1;

    hash_for_each (owner, workers->owners)
        if (owner->role == OWNER_WORKER && workers->kind == LOADER_THREADS)
            busiest_ns = max_u64(busiest_ns, owner->work_ns);
    hash_for_each (owner, workers->owners) {
        const struct thread *thread = owner->key;

        if (owner->role != OWNER_WORKER || owner->work_ns < busiest_ns / DISPATCHER_DIVISOR)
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
    double most = 1;

    hash_for_each (owner, workers->owners)
        vector_for_each (each, &owner->pieces)
            if (owner->role == OWNER_WORKER && each->piece->kind != PIECE_LOCK_HELD &&
                each->piece->kind != PIECE_HELPER_CPU)
                busy_ns[each->step] += each->piece->time_ns;
    /* Take a few steps together, since in a short one some extra thread may have been busy. */
    for (size_t i = 0; i < log->steps.count; i++) {
        uint64_t work_ns = 0, length_ns = 1;

        for (size_t j = sub_sat(i, MIN_WORKER_STEPS); j <= i; j++) {
            work_ns += busy_ns[j];
            length_ns += period_length(log->steps.items[j].period);
        }
        most = fmax(most, (double)work_ns / (double)length_ns);
    }
    return (unsigned)fmin(ceil(most - 0.35), HASH_COUNT(workers->owners));
}

struct workers find_workers(const struct work_log *log, const struct thread_window *window,
                            const struct loop *loop)
{
    struct workers workers = {0};

    gather_owners(&workers, log);
    mark_workers(&workers, window, loop);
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
