// SPDX-License-Identifier: BSD-2-Clause
/* Finds which of a work log's threads and processes are the loader's workers. */
#pragma once

#include "analyze/replay/work_log.h"

enum loader_kind {
    LOADER_INLINE, /* the step thread makes its own batches, if it has any */
    LOADER_DATALOADER,
    LOADER_PROCESSES,
    LOADER_THREADS,
};

enum owner_role {
    OWNER_OTHER,
    OWNER_WORKER,
    OWNER_RELAY, /* a thread that passes on the worker processes' batches, and may pin them */
};

struct owned_piece {
    const struct piece *piece;
    size_t step; /* its index in the log */
};

/* A thread or process that has pieces in the log. */
struct owner {
    const struct thread *key;
    enum owner_role role;
    VECTOR(struct owned_piece) pieces; /* those off the critical path, in order */
    uint64_t work_ns;                  /* its CPU time, and its waits for things outside the job */
    uint64_t evaluation_ns;            /* the part of work_ns during evaluation */
    uint64_t on_path_ns[2];            /* indexed by whether the step thread was getting a batch */
    size_t prompts;
    UT_hash_handle hh;
};

struct workers {
    enum loader_kind kind;
    unsigned count; /* how many work at once */
    struct owner *owners;
};

/* The result points into the log. */
struct workers find_workers(const struct work_log *log, const struct thread_window *window,
                            const struct loop *loop);
void workers_deinit(struct workers *workers);

/* Accepts NULL. */
enum owner_role role_of(const struct workers *workers, const struct thread *owner);

static inline bool is_work(const struct piece *piece)
{
    return piece->kind == PIECE_CPU || piece->kind == PIECE_WAIT;
}
