// SPDX-License-Identifier: BSD-2-Clause
/* Which threads have stopped making progress, and where they stand. hangs.c examines them. */
#pragma once

#include "analyze/window/thread_window.h"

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

#define SPIN_STACKS 4

/* CPU samples that all found the thread at one line, or in the little that it calls. */
struct spin {
    struct period period;
    const struct stack *python; /* the latest */
    const struct stack *native;
    const struct stack *seen[SPIN_STACKS];
    bool is_in_cuda;
};

/* A time in which a thread mostly waited, however often it woke to look. */
struct idle_time {
    struct period period;
    struct long_wait wait;   /* the latest that had a stack */
    uint64_t interrupted_ns; /* when a signal last broke one */
};

struct thread_progress {
    /* In which it has hardly run at all, as in a wait that times out and is retried. */
    struct period quiet;
    uint64_t ran_ns;
    struct long_wait wait; /* its latest */
    struct spin spin;      /* its latest */
    /* As they were when a signal last broke a long wait. */
    struct period interrupted;
    struct long_wait interrupted_wait;

    struct idle_time idle, earlier_idle; /* a process that is killed runs again to exit */
    uint64_t busy_ns;                    /* its running of late, less what an idle thread may */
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

/* The strings and stacks are kept in the window. */
void progress_add_stack(struct progress_table *table, struct thread_window *window,
                        const struct thread *thread, const struct record *record,
                        const struct stack_sample *sample);

/* The wait that the thread was still in when the recording ended, or NULL. */
const struct long_wait *open_wait_of(const struct progress_table *table,
                                     const struct thread *thread);

/* How long it had lasted at this time. */
static inline uint64_t long_wait_length(const struct long_wait *wait, uint64_t time_ns)
{
    return sub_sat(wait->waited_ns + min_u64(time_ns, wait->end_ns), wait->seen_ns);
}
