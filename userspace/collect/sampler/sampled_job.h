// SPDX-License-Identifier: BSD-2-Clause
/* The processes and threads that the sampler follows. It finds new ones, and notices execs. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "collect/proc/procfs.h"
#include "collect/sampler/cycle_builder.h"
#include "collect/sampler/sampled_wait.h"
#include "collect/sampler/switch_log.h"
#include "collect/sampler/time_budget.h"
#include "collect/sources/rank_source.h"
#include "collect/stacks/address_spaces.h"

/* How often another thread was active when this thread's waits ended; see wakers.c. */
struct waker_tally {
    uint32_t tid;
    uint32_t together;
    uint32_t first_wake; /* this thread's count of wakes when the tally began */
    uint32_t last_wake;
};

struct sampled_thread {
    uint32_t key; /* tid */
    bool is_blocked;
    bool has_exited;
    bool is_importing; /* at its last stack */
    struct sampled_process *process;
    uint64_t polled_ns; /* the start of the latest sweep that read the thread */
    uint64_t active_ns; /* the start of the latest sweep that found that it had run, or could */
    struct task_counters counters;
    struct task_files files;

    /* These describe the current sweep, and are valid if the thread is active in it. */
    struct task_counters before; /* `counters` at the previous reading */
    uint64_t before_ns;          /* `polled_ns` at the previous reading */
    uint64_t read_ns;
    bool was_blocked;
    bool was_working;  /* at the previous reading it was not idle, waiting for another thread */
    bool was_relaying; /* at the previous reading it waited for another process */
    struct task_stat stat;
    uint64_t stat_ns; /* the sweep that read `stat` */

    uint32_t inner_tid;
    uint32_t allowed_cpus;
    char name[16];
    uint64_t born_ns;
    struct task_counters first; /* `counters` at born_ns */
    uint64_t reported_ns;       /* when its sums were last written */
    uint64_t exited_ns;
    uint32_t exit_signal;

    struct cycle_builder cycles;
    struct switch_log switches;
    uint64_t fetch_key;             /* pairs the marks of the fetch in progress */
    struct sampled_wait wait;       /* the current wait; or the latest, until it has been written */
    struct sampled_wait short_wait; /* the latest wait that only one sweep saw; it has no stack */
    struct period long_wait;        /* the latest finished wait that was long enough for a hang */
    const char *long_wait_syscall;
    char *last_peer;   /* the latest peer that was looked up */
    uint64_t requests; /* its seen waits for a peer that did not continue a download */
    uint64_t throttled_seen_ns;

    uint32_t active_sweeps;
    uint32_t wakes;
    VECTOR(struct waker_tally) tallies;

    uint64_t python_state; /* the address of its PyThreadState; 0 if unknown */
    uint64_t python_id;    /* its pthread_t */
    uint64_t stack_ns;     /* when its stack was last taken */
    uint64_t stack_run_ns; /* counters.run_ns at its last CPU sample */
    struct kernel_work {
        uint64_t system_ns, faults;             /* the totals at the last CPU sample */
        uint64_t dirtied_bytes, read_bytes;     /* the totals at the last sample in the kernel */
        int64_t unassigned_ns;                  /* system time that no sample stands for yet */
        double recent_system_ns, recent_faults; /* decaying sums */
        uint64_t major_faults, written_bytes;   /* the totals at the last wait that read them */
    } kernel;
    UT_hash_handle hh;
};

struct sampled_process {
    uint32_t key; /* pid */
    struct sampled_job *job;
    uint32_t parent_pid;
    VECTOR(struct sampled_thread *) threads; /* the main thread is first */
    int directory_fd;                        /* /proc/PID */
    int memory_fd;                           /* -1 if it cannot be opened */
    bool is_nested;                          /* in a PID namespace below the sampler's */
    bool has_own_environment;                /* it has called exec, or was attached */
    bool is_unreadable;                      /* the kernel refused its memory */
    bool must_list_threads;
    uint64_t image_id;
    uint64_t exec_ns;         /* when it was found, or last called exec */
    uint64_t checked_ns;      /* when the sampler last checked for an exec */
    uint64_t mappings_due_ns; /* when to look for Python again; 0 for never */
    uint64_t searched_ns;     /* the sweep that last looked for new threads */
    uint32_t exited_threads;
    uint64_t python_listed_ns;   /* the sweep that last read its list of Python threads */
    uint64_t python_read_all_ns; /* likewise, all of that list */
    VECTOR(uint64_t) channels;   /* the inodes of its pipes and sockets, sorted */
    uint64_t channels_ns;        /* when those were listed */
    struct cpu_quota *quota;     /* NULL if it has none */
    uint64_t quota_checked_ns;
    UT_hash_handle hh;
};

struct sampled_job {
    struct capture_writer *writer;
    struct rank_source *ranks;
    struct address_spaces spaces;
    struct sampled_process *processes;
    struct sampled_thread *threads;         /* in the order in which they were found */
    VECTOR(struct sampled_thread *) active; /* the threads that are active in this sweep */
    struct string_pool names;
    uint64_t sweep_ns;          /* the start of the current sweep */
    uint64_t previous_sweep_ns; /* the start of the last full sweep before it */
    bool has_schedstat;         /* false under gVisor */
    bool has_children_files;
    struct time_budget listing_budget; /* for finding threads that come and go all the time */
    int fd_limit;
    uint32_t client_pid;
    cycle_sink *on_cycle; /* its context is the thread */
};

/* Set `writer`, `ranks`, `client_pid` and `on_cycle` first, and zero the rest. */
void sampled_job_init(struct sampled_job *job);
void sampled_job_deinit(struct sampled_job *job);

/* Follows a process that has not yet executed the job's command. */
void sampled_job_add_command(struct sampled_job *job, uint32_t pid);
/* Follows a process that was running before the recording, with all its threads. */
void sampled_job_attach(struct sampled_job *job, uint32_t pid);

/* Adds the threads and processes that this thread may have created since the previous sweep. */
void sampled_job_search_from(struct sampled_job *job, struct sampled_thread *thread);
/* For a kernel with no `children` files: searches all of /proc for the job's new processes. */
void sampled_job_search_all(struct sampled_job *job);

/* Writes an exec if there has been one, and looks for Python in a program that is still loading. */
void sampled_process_check_program(struct sampled_process *process);
/* Sets `memory_fd` and `is_unreadable` anew. */
void sampled_process_open_memory(struct sampled_process *process);
/* NULL if the process does not run a Python that can be read. */
struct python_reader *sampled_process_python(const struct sampled_process *process);

/* The thread's `stat` file, read at most once in a sweep. NULL if the thread has gone. */
const struct task_stat *sampled_thread_stat(struct sampled_thread *thread);
/* Writes a thread record with the thread's sums. */
void sampled_thread_write(struct sampled_thread *thread, enum thread_event event,
                          uint32_t parent_tid, uint64_t time_ns);
/* Frees the thread, and its process if it was the last. */
void sampled_thread_forget(struct sampled_thread *thread);

/* Frees the wait's strings, and zeroes it. */
void sampled_wait_clear(struct sampled_wait *wait);

static inline bool is_main_thread(const struct sampled_thread *thread)
{
    return thread->key == thread->process->key;
}

static inline bool is_active(const struct sampled_thread *thread)
{
    return thread->active_ns == thread->process->job->sweep_ns;
}
