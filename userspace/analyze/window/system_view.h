// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tables for a whole host or cgroup: which processes use the CPUs, which wait for them, and the
 * slowest syscalls and files.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/window/thread_window.h"
#include "base/hash.h"

/* The CPU use of a process, or of all the processes in a cgroup. */
struct usage {
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t throttled_ns;
};

struct process_use {
    size_t key; /* its leader's index */
    const struct thread *leader;
    struct usage usage;
    size_t threads;
    /* Delay by the preemptor's name and pid; only long delays count. */
    struct time_totals preemptors;
    struct time_totals quotas; /* throttled time, by cgroup and quota in millicpus */
    UT_hash_handle hh;
};

struct cgroup_use {
    const char *key; /* its path */
    struct usage usage;
    size_t processes;
    UT_hash_handle hh;
};

/* Totals for one program's slow calls of one syscall, or for all processes' waits on one file. */
struct slow_work {
    struct slow_work_key {
        const char *name;    /* the syscall's name or the file's */
        const char *program; /* NULL for a file */
    } key;
    const struct thread *leader; /* the main thread of the process with the longest call */
    bool has_other_processes;    /* more than one process is in the totals */
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
    /*
     * For a syscall, the longest call's resource. For a file, the longest wait's syscall. May be
     * NULL.
     */
    const char *longest_on;
    UT_hash_handle hh;
};

/* After system_view_finish, each table is sorted with the most time first. */
struct system_view {
    struct process_use *processes;
    struct cgroup_use *cgroups;
    struct slow_work *syscalls;
    struct slow_work *files;
    uint64_t running_ns;
};

void system_view_deinit(struct system_view *view);

/* Add each interval or syscall to the window before passing it to these. */
void system_view_add_interval(struct system_view *view, struct thread_window *window,
                              const struct thread *thread, const struct interval *interval);
void system_view_add_syscall(struct system_view *view, struct thread_window *window,
                             const struct thread *thread, const struct record *record);

void system_view_finish(struct system_view *view, const struct thread_table *threads);

/*
 * Fills `found` with up to `max_count` processes, those with the most run-queue delay first.
 * Returns how many it found.
 */
size_t most_delayed_processes(const struct system_view *view, size_t max_count,
                              const struct process_use **found);
