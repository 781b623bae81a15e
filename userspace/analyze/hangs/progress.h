// SPDX-License-Identifier: BSD-2-Clause
/* Which threads have stopped getting anywhere, and where they stand. hangs.c judges them. */
#pragma once

#include "analyze/window/history.h"

/* A wait that was looked into while it lasted. Any pointer may be NULL. */
struct long_wait {
    uint64_t seen_ns;   /* 0 if there has been none */
    uint64_t waited_ns; /* by then, which may reach back before the recording */
    uint64_t end_ns;    /* NEVER while it goes on */
    enum wait_kind kind;
    uint32_t flags; /* enum stack_flag */
    const char *syscall;
    const char *resource;
    const char *kernel;
    const struct stack *python;
    const struct stack *native;
    uint32_t holder_tid;
    const char *holder;
};

/* CPU samples that all found the thread at one place. */
struct spin {
    struct period period;
    const struct stack *python;
    const struct stack *native;
    bool is_in_cuda;
};

struct thread_progress {
    struct period
        quiet; /* in which it has hardly run, as in a wait that times out and is retried */
    uint64_t ran_ns;
    struct long_wait wait; /* its latest */
    struct spin spin;      /* its latest */
    /* As they were when a signal last broke a long wait. */
    struct period interrupted;
    struct long_wait interrupted_wait;
};

struct progress_table {
    VECTOR(struct thread_progress *) by_index;
};

void progress_table_deinit(struct progress_table *table);

/* Zeroed for a thread of which nothing is known. */
const struct thread_progress *progress_of(const struct progress_table *table,
                                          const struct thread *thread);

void progress_add_interval(struct progress_table *table, const struct thread *thread,
                           const struct interval *interval);
void progress_add_syscall(struct progress_table *table, const struct thread *thread,
                          const struct record *record);

/* The strings and stacks are kept in the history. */
void progress_add_stack(struct progress_table *table, struct history *history,
                        const struct thread *thread, const struct record *record);

/* The wait that the thread was still in when the recording ended, or NULL. */
const struct long_wait *open_wait_of(const struct progress_table *table,
                                     const struct thread *thread);

/* How long it had lasted at this time. */
static inline uint64_t long_wait_length(const struct long_wait *wait, uint64_t time_ns)
{
    return excess(wait->waited_ns + min_u64(time_ns, wait->end_ns), wait->seen_ns);
}
