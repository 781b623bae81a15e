// SPDX-License-Identifier: BSD-2-Clause
/* The threads of a recording. Ids are reused, so a thread is its id and its time of birth. */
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
    size_t index; /* in order of appearance: a key for those who keep their own notes on it */
    uint32_t tid;
    uint32_t pid;     /* 0 if no record gave it */
    const char *name; /* the latest; NULL if no record gave it */
    uint64_t born_ns;
    bool has_exited;
    uint32_t exit_signal; /* that ended its process; 0 if none did, or the capture does not say */
    bool has_execed;
    bool was_found; /* then born_ns is only when we attached */
    bool is_of_kernel;
    const struct thread *creator; /* NULL for the job's first */
    const struct thread *leader;  /* its process's main thread; itself if that is not known */
    uint32_t allowed_cpus;        /* 0 if unknown */

    /* Of its process, in a recording that attached. Only a leader's are kept up. */
    const char *cgroup;
    const char *script;
    uint32_t inner_pid;

    /* Of its process, if that is part of a distributed job. Only a leader has it. */
    bool has_rank;
    struct rank_record rank;

    bool has_sums; /* false for one known only from an agent */
    uint64_t state_ns[THREAD_STATES];
    uint64_t switches;
    VECTOR(struct syscall_total) syscalls;

    uint64_t known_until_ns; /* its intervals have been delivered up to here */
    struct thread *earlier;  /* the previous holder of its id */
};

#define THREAD_SHORTCUTS 1024

struct thread_table {
    struct tid_entry *by_tid;
    struct thread *shortcuts[THREAD_SHORTCUTS]; /* the newest with each remainder of its id */
    VECTOR(struct thread *) all;
    struct string_pool names;
    uint64_t running_ns; /* of all of them */
};

void thread_table_deinit(struct thread_table *table);

/* The current holder of an id, or NULL. */
struct thread *thread_find(const struct thread_table *table, uint32_t tid);

/* The same, but adds a thread that nothing has announced. `pid` may be 0. */
struct thread *thread_ensure(struct thread_table *table, uint32_t tid, uint32_t pid);

struct thread *thread_update(struct thread_table *table, const struct thread_record *record);
void thread_update_process(struct thread_table *table, const struct process_record *record);
void thread_update_rank(struct thread_table *table, const struct rank_record *record);
void thread_update_syscalls(struct thread_table *table, const struct syscall_sum_record *record);

/* The place of the thread's process in a distributed job, or NULL. */
const struct rank_record *thread_rank(const struct thread_table *table,
                                      const struct thread *thread);

/* Whether the thread's process was started, directly or not, by that one. */
bool thread_descends_from(const struct thread *thread, uint32_t pid);

static inline bool thread_is_within(const struct thread *thread, uint32_t pid)
{
    return thread->pid == pid || thread_descends_from(thread, pid);
}
