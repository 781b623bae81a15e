// SPDX-License-Identifier: BSD-2-Clause
/*
 * The threads of a recording. Ids are reused, so a thread is identified by its id and start time.
 */
#pragma once

#include <stdbool.h>

#include "base/intern.h"
#include "formats/records.h"

enum thread_state {
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_BLOCKED,
    THREAD_STATES,
};

struct syscall_total {
    const char *name;
    uint64_t count;
    uint64_t total_ns;
};

struct thread {
    size_t index; /* in order of appearance; other modules index their own data by it */
    uint32_t tid;
    uint32_t pid;     /* 0 if no record gave it */
    const char *name; /* the latest; NULL if no record gave it */
    uint64_t born_ns;
    bool has_exited;
    uint32_t exit_signal; /* the signal that ended its process; 0 if none did, or if unknown */
    bool has_execed;
    bool predates_attach; /* it was running before the attach, so born_ns is the attach time */
    bool is_kernel_thread;
    const struct thread *creator; /* NULL for the job's first thread */
    const struct thread *leader;  /* its process's main thread; itself if that is not known */
    uint32_t allowed_cpus;        /* how many CPUs it may run on; 0 if unknown */

    /*
     * Details of the process, known if the recording attached to running processes. They are kept
     * up to date only in the leader.
     */
    const char *cgroup;
    const char *script; /* the name of its Python script */
    uint32_t inner_pid; /* the pid in the process's own PID namespace */

    /* The process's rank in a distributed job. Only the leader has these fields. */
    bool has_rank;
    struct rank_record rank;

    bool has_sums; /* the probes reported the sums below; false if only an agent saw the thread */
    uint64_t state_ns[THREAD_STATES];
    uint64_t switches; /* context switches */
    VECTOR(struct syscall_total) syscalls;

    uint64_t known_until_ns; /* its intervals have been delivered up to here */
    struct thread *earlier;  /* the previous holder of its id */
};

#define THREAD_CACHE_SLOTS 1024

struct thread_table {
    struct tid_entry *by_tid;
    /* The newest thread for each tid % THREAD_CACHE_SLOTS. */
    struct thread *cache[THREAD_CACHE_SLOTS];
    VECTOR(struct thread *) all;
    struct string_pool names;
    uint64_t running_ns; /* the running time of all threads together */
};

void thread_table_deinit(struct thread_table *table);

/* Returns the thread that now has this id, or NULL. */
struct thread *thread_find(const struct thread_table *table, uint32_t tid);

/* Returns the thread that now has this id, and adds it if there is none. `pid` may be 0. */
struct thread *thread_ensure(struct thread_table *table, uint32_t tid, uint32_t pid);

struct thread *thread_update(struct thread_table *table, const struct thread_record *record);
void thread_update_process(struct thread_table *table, const struct process_record *record);
void thread_update_rank(struct thread_table *table, const struct rank_record *record);
void thread_update_syscalls(struct thread_table *table, const struct syscall_sum_record *record);

/* Returns the rank of the thread's process in a distributed job, or NULL. */
const struct rank_record *thread_rank(const struct thread_table *table,
                                      const struct thread *thread);

/* Whether the thread's process was started, directly or not, by the process `pid`. */
bool thread_descends_from(const struct thread *thread, uint32_t pid);

/* Whether the thread belongs to the process `pid`, or to one of its descendants. */
static inline bool thread_is_within(const struct thread *thread, uint32_t pid)
{
    return thread->pid == pid || thread_descends_from(thread, pid);
}
