// SPDX-License-Identifier: BSD-2-Clause
/* A whole host or cgroup: who uses the CPUs, who waits for them, and the slowest calls and files.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/window/thread_window.h"
#include "base/hash.h"

/* Of a process, or of a cgroup's. */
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
    struct time_totals preemptors; /* by name and pid; only long delays have one */
    struct time_totals quotas;     /* by cgroup and thousandths of a CPU */
    UT_hash_handle hh;
};

struct cgroup_use {
    const char *key; /* its path */
    struct usage usage;
    size_t processes;
    UT_hash_handle hh;
};

/* One program's slow calls of one name, or everyone's waits for one file. */
struct slow_work {
    struct slow_work_key {
        const char *name;    /* of the syscall or the file */
        const char *program; /* NULL for a file */
    } key;
    const struct thread *leader; /* of the process that had the longest */
    bool has_other_processes;
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
    const char *longest_on; /* the call's resource, or the wait's syscall; may be NULL */
    UT_hash_handle hh;
};

/* Once it is finished, each table is in order, the most time first. */
struct system_view {
    struct process_use *processes;
    struct cgroup_use *cgroups;
    struct slow_work *syscalls;
    struct slow_work *files;
    uint64_t running_ns;
};

void system_view_deinit(struct system_view *view);

/* Call each after the window has had the same. */
void system_view_add_interval(struct system_view *view, struct thread_window *window,
                              const struct thread *thread, const struct interval *interval);
void system_view_add_syscall(struct system_view *view, struct thread_window *window,
                             const struct thread *thread, const struct record *record);

void system_view_finish(struct system_view *view, const struct thread_table *threads);

/* The processes with the most run-queue delay first. Returns how many. */
size_t most_delayed(const struct system_view *view, size_t most, const struct process_use **found);
