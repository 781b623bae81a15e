// SPDX-License-Identifier: BSD-2-Clause
/* Tracks which threads have stopped making progress, and where. hangs.c examines the result. */
#pragma once

#include "analyze/window/thread_window.h"

/* A wait whose stack was taken. Any pointer may be NULL. */
struct long_wait {
    uint64_t seen_ns;   /* when the stack was taken; 0 if there has been no such wait */
    uint64_t waited_ns; /* its length at seen_ns, perhaps including time before the recording */
    uint64_t end_ns;    /* UINT64_MAX until the wait ends */
    enum wait_kind kind;
    uint32_t flags; /* enum stack_flag */
    const char *syscall;
    const char *resource;
    const char *kernel; /* the kernel stack, if it was taken during the wait */
    const struct stack *python;
    const struct stack *native;
    uint32_t holder_tid; /* the holder of the lock or of the pipe's read end; 0 if unknown */
    const char *holder;
};

#define SPIN_STACKS 4

/* Consecutive CPU samples that all found the thread at one line, in at most SPIN_STACKS stacks. */
struct spin {
    struct period period;
    const struct stack *python; /* from the latest sample */
    const struct stack *native;
    const struct stack *seen[SPIN_STACKS]; /* the distinct Python stacks so far */
    bool is_in_cuda;
};

/*
 * A period in which a thread mostly waited, even if it often woke to poll. This is a looser test
 * than `quiet` below: it allows 25% CPU time, where `quiet` allows 1%.
 */
struct idle_time {
    struct period period;
    struct long_wait wait;   /* the latest wait that had a stack */
    uint64_t interrupted_ns; /* when a signal last interrupted a wait */
};

struct thread_progress {
    /* The latest period in which the thread hardly ran, as when a wait times out and is retried. */
    struct period quiet;
    uint64_t ran_ns;       /* the thread's CPU time during `quiet` */
    struct long_wait wait; /* the latest wait that was sampled before it ended */
    struct spin spin;      /* the latest spin */
    /* Copies of `quiet` and `wait` from when a signal last interrupted a long wait. */
    struct period interrupted;
    struct long_wait interrupted_wait;

    /* The previous idle period is kept too, because a killed process runs again to exit. */
    struct idle_time idle, earlier_idle;
    uint64_t excess_cpu_ns; /* the thread's recent CPU time, minus an allowance for polling */
};

struct progress_table {
    VECTOR(struct thread_progress *) by_index;
};

void progress_table_deinit(struct progress_table *table);

/* Returns a zeroed struct for an unknown thread. */
const struct thread_progress *progress_of(const struct progress_table *table,
                                          const struct thread *thread);

void progress_add_interval(struct progress_table *table, const struct thread *thread,
                           const struct interval *interval);
void progress_add_syscall(struct progress_table *table, const struct thread *thread,
                          const struct record *record);

/* The window owns the strings and stacks that this stores. */
void progress_add_stack(struct progress_table *table, struct thread_window *window,
                        const struct thread *thread, const struct record *record,
                        const struct stack_sample *sample);

/* The wait that the thread was still in when the recording ended, or NULL. */
const struct long_wait *open_wait_of(const struct progress_table *table,
                                     const struct thread *thread);

/* How long the wait had lasted at `time_ns`. */
static inline uint64_t long_wait_length(const struct long_wait *wait, uint64_t time_ns)
{
    return sub_sat(wait->waited_ns + min_u64(time_ns, wait->end_ns), wait->seen_ns);
}
