// SPDX-License-Identifier: BSD-2-Clause
/*
 * The in-memory form of a capture's records. docs/internals/capture-format.md describes how
 * they are stored, and capture/schema.c lists each kind's fields in stored order.
 *
 * Times are CLOCK_MONOTONIC. A record that describes an interval is stamped with its end. Ids are
 * those of the tracer's PID namespace. A string is NULL when absent, and is valid only during the
 * call that delivers the record.
 */
#pragma once

#include <stdint.h>

#include "formats/vocabulary.h"

/* Stored in captures: never renumber. */
enum record_kind {
    RECORD_START = 1,
    RECORD_STOP = 2,
    RECORD_TICK = 3,
    RECORD_LOSS = 4,
    RECORD_NOTICE = 5,
    RECORD_THREAD = 6,
    RECORD_CYCLE = 7,
    RECORD_SYSCALL = 8,
    RECORD_SYSCALL_SUM = 9,
    RECORD_MARK = 10,
    RECORD_GPU_STATUS = 11,
    RECORD_GPU_DEVICE = 12,
    RECORD_GPU_CALL = 13,
    RECORD_GPU_OP = 14,
    RECORD_STACK = 15,
    RECORD_MODULE = 16,
    RECORD_PROCESS = 17,
    RECORD_MEMORY = 18,
    RECORD_GPU_MEMORY = 19,
    RECORD_RANK = 20,
    RECORD_HOST_OP = 21,
    RECORD_GPU_PENDING = 22,
    RECORD_COLLECTIVE = 23,
    RECORD_GPU_HEALTH = 24,
    RECORD_DETAIL = 25,
    RECORD_STEP_TIMES = 26,
    RECORD_KIND_LIMIT,
};

/* The settings of a recording. */
struct start_record {
    uint32_t level;
    uint32_t pid; /* the command's pid, or the first pid that the user gave */
    uint32_t cpus;
    uint64_t realtime_ns;
    const char *host;
    const char *title;
    const char *version;
    const char *kernel;
    const char *step_range; /* the name of the range that marks steps, if the user chose one */
    const char *no_probes_reason; /* NULL if the kernel's probes ran */
    uint32_t scope;
    const char *steps;         /* FIRST:LAST, if only those steps are wanted */
    const char *imported_from; /* the other profiler, if the whole capture was imported */
    /* Steps before this time are from the daemon's history. They are shown, but not judged. */
    uint64_t verdict_from_ns;
    const char *step_function; /* each call of this function is a step */
    const char *owner; /* in a daemon's run, the job's Kubernetes namespace, or else its user */
    /* The lowest CPU quota on the job's cgroups at the start; 0 if none. */
    uint32_t quota_millicpus;
    /* Not 0 if the sampler took the probes' place: its usual time between two sweeps. */
    uint64_t sample_period_ns;
    /* The sampler had only threads' states, so time spent waiting for a CPU counts as running. */
    uint32_t lacks_scheduler_totals;
};

/* Absent from a capture that was cut short. */
struct stop_record {
    uint32_t job_ended; /* 0: the job was still running, so its last step is unfinished */
};

/* Every thread has been reported up to this time. */
struct tick_record {
    uint64_t realtime_ns;
    uint64_t collector_cpu_ns;
    uint64_t uprobe_cost_ns; /* estimated from the number of uprobe hits */
    uint64_t host_idle_ns;   /* summed over the host's CPUs, since boot */
    /* The probes' time taking stacks, plus an estimate for the sampling timer. */
    uint64_t stack_cost_ns;
    uint64_t sweeps; /* how many times the sampler has read the job's threads so far */
};

/* A loss_record.counter that the capture's reader reports itself. */
#define LOSS_DAMAGED_CHUNKS "damaged_chunks"

struct loss_record {
    const char *counter;
    uint64_t count; /* the total since the recording began */
};

struct notice_record {
    const char *text;
};

/* A thread's identity, and its totals since born_ns. */
struct thread_record {
    uint32_t tid;
    uint32_t pid;
    uint64_t born_ns;    /* when it was first traced; tells apart threads that share a tid */
    uint32_t event;      /* enum thread_event */
    uint32_t parent_tid; /* THREAD_FORK only */
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t blocked_ns;
    uint64_t switches;
    const char *name;
    uint32_t allowed_cpus; /* how many CPUs it may run on */
    uint32_t exit_signal;  /* THREAD_EXIT only: the signal that ended the process, or 0 */
};

/*
 * What /proc says about a process, in a recording that attached to running processes. This record
 * comes after those of the process's threads.
 */
struct process_record {
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t inner_pid; /* its pid in its own PID namespace, if that is not the tracer's */
    uint32_t flags;
    const char *cgroup;
    const char *script; /* the script that the process's Python runs */
};

/* From one switch-in to the next: running, then blocked, then runnable. */
struct cycle_record {
    uint32_t tid;
    uint32_t cpu;
    uint64_t running_ns;
    uint64_t blocked_ns;
    uint64_t runnable_ns;
    uint32_t flags;
    uint32_t wake_context;
    uint32_t waker_tid;
    const char *syscall;
    const char *resource;
    const char *kernel_stack; /* innermost first, joined by ';' */

    /* The remaining fields are set only if the wait for a CPU was long. */
    uint64_t throttled_ns; /* the part of runnable_ns that a CPU quota caused */
    const char *cgroup;    /* the cgroup with that quota */
    uint32_t quota_millicpus;
    const char *rival; /* the preemptor's name: the thread that ran just before this one */
    uint32_t rival_pid;
    uint32_t rival_tid;
};

/* The `syscall` of a wait whose syscall the sampler could not see. */
#define SYSCALL_NAME_UNKNOWN "unknown"

/* Names of resources that the analysis tells apart. A peer is an address and a port. */
#define RESOURCE_NAME_GIL "GIL"
#define RESOURCE_PREFIX_SEMAPHORE "semaphore:["
#define RESOURCE_PREFIX_MUTEX "mutex:["
#define RESOURCE_PREFIX_PIPE "pipe:["
#define RESOURCE_PREFIX_SOCKET "socket:["
#define RESOURCE_PREFIX_UNIX "unix:[pid "

/*
 * A stack is its frames, innermost first, joined by ';'. A truncated stack ends in STACK_CUT. A
 * Python stack that is too deep keeps both ends, and one STACK_CUT frame replaces the middle.
 *
 *   Python:  function (file:line)   a method is Class.function; with GENERATOR_PREFIX before a
 *                                   generator's name, and LIBRARY_PREFIX for the directory of an
 *                                   installed module
 *   native:  symbol (file)          the symbol is mangled; an unknown one is 0x and an offset
 */
#define STACK_CUT "..."
#define STACK_UNKNOWN_FRAME "[unknown]"
#define GENERATOR_PREFIX "*"
#define LIBRARY_PREFIX "<lib>/"

struct stack_record {
    uint32_t tid;
    uint32_t trigger;
    /* The length of the syscall, or of the wait so far, or the interval between CPU samples. */
    uint64_t duration_ns;
    const char *python;
    const char *native;
    uint32_t flags;
    const char *syscall; /* the syscall that the thread was in */
    const char *resource;
    const char *kernel;
    /* How many generations the garbage collector was examining; 0 if unknown. */
    uint32_t generations;
    /*
     * The outermost Python frame that has started a new loop iteration since the thread's previous
     * stack, or 0 if none has. The outermost frame in `python` is number 1. A STACK_CUT counts as a
     * frame unless it ends the stack. TRIGGER_ASLEEP stacks have 0 here, and do not count as a
     * thread's previous stack.
     */
    uint32_t lap;
    /*
     * TRIGGER_ASLEEP only: who holds the lock that this thread waits for, or who holds the read end
     * of the pipe that this thread writes to. The holder may be outside the recording.
     */
    uint32_t holder_tid;
    const char *holder;
};

struct syscall_record {
    uint32_t tid;
    const char *name;
    uint64_t duration_ns;
    int64_t result;
    const char *resource;
};

/* All of a thread's finished calls of one name, whether or not they have records of their own. */
struct syscall_sum_record {
    uint32_t tid;
    const char *name;
    uint64_t count;
    uint64_t total_ns;
};

struct mark_record {
    uint32_t tid;
    uint32_t pid;
    uint32_t source;
    uint32_t kind;
    uint64_t key;
    int64_t value;
    const char *name;
};

struct gpu_status_record {
    uint32_t pid; /* 0: the whole job */
    uint32_t state;
    const char *detail;
};

struct gpu_device_record {
    uint32_t pid;
    uint32_t device;
    const char *name;
    const char *uuid;
    uint32_t compute_major;
    uint32_t compute_minor;
    uint32_t multiprocessors;
    uint32_t clock_khz;
    uint64_t memory_bytes;
    uint64_t bandwidth_bytes_per_s;
};

struct gpu_call_record {
    uint32_t tid;
    uint32_t pid;
    uint32_t correlation; /* CUPTI's id, which a call shares with the operations that it launched */
    uint32_t kind;
    uint64_t duration_ns;
    const char *name;

    /* Only imports set operator_name and python. */
    const char *operator_name; /* the innermost framework operator that made the call */
    const char *python;        /* a stack, as in stack_record */

    uint32_t result; /* CUDA's error code; 2 is out of memory */
};

struct gpu_op_record {
    uint32_t pid;
    uint32_t correlation;
    uint32_t kind;
    uint32_t device;
    uint32_t stream;
    uint64_t duration_ns;
    const char *name; /* kernels only; mangled */
    uint32_t grid_x, grid_y, grid_z;
    uint32_t block_x, block_y, block_z;
    uint32_t registers;
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes;
    uint64_t bytes;
    uint32_t from_memory;
    uint32_t to_memory;
    uint32_t graph; /* not 0 if it is known to be a node of a CUDA graph */
};

/* An operation that was launched but had not ended. If it ends later, a gpu_op record follows. */
struct gpu_pending_record {
    uint32_t pid;
    uint32_t correlation;
    uint32_t kind;
    uint32_t device;
    uint32_t stream;
    const char *name;
};

/* The start of an NCCL call. Its kernel is launched later, usually by the same thread. */
struct collective_record {
    uint32_t tid;
    uint32_t pid;
    uint32_t kind;
    uint64_t bytes;        /* all_gather, reduce_scatter and all_to_all: one rank's share */
    uint64_t communicator; /* the same on all its ranks; 0 before NCCL 2.25 */
    /*
     * The call's number, from 1, among the communicator's collectives, or among its messages to or
     * from this peer. 0 if unknown.
     */
    uint64_t sequence;
    uint32_t ranks; /* the communicator's size; 0 if both this and `rank` are unknown */
    uint32_t rank;  /* `rank` and `peer` are ranks in the communicator, not in the job */
    uint32_t peer;
};

/* A reading from NVML, for a whole GPU. formats/gpu_health.h says what the fields mean. */
struct gpu_health_record {
    const char *uuid;
    uint32_t index;
    uint32_t known;
    uint32_t clock_mhz;
    uint32_t max_clock_mhz;
    uint32_t throttles;
    uint32_t busy_percent;
    uint32_t power_w;
    uint32_t power_limit_w;
    uint32_t temperature_c;
    uint32_t pcie_generation;
    uint32_t max_pcie_generation;
    uint32_t pcie_width;
    uint32_t max_pcie_width;
    const char *pids; /* space-separated; may belong to another PID namespace */
    uint64_t uncorrected_errors;
    uint64_t link_errors;
    uint32_t faults;
    uint32_t xid;
};

/* A process's use of one device's memory, recorded after each change. */
struct gpu_memory_record {
    uint32_t pid;
    uint32_t device;
    uint32_t source;
    uint64_t held_bytes; /* allocated from the driver */
    uint64_t used_bytes; /* GPU_MEMORY_FRAMEWORK only: the part that tensors occupy */
};

/* A process's rank in a distributed job. */
struct rank_record {
    uint32_t pid;
    uint32_t rank;
    uint32_t world_size; /* 0 if unknown */
    const char *job;     /* the same for all its ranks, on any host; NULL if unknown */
};

/* An interval on a thread, imported from another profiler's file. A thread's intervals nest. */
struct host_op_record {
    uint32_t tid;
    uint32_t pid;
    uint64_t duration_ns;
    const char *name;
    const char *framework;
    uint32_t is_annotation; /* only labels a range; does not imply that the thread computed */
    /* For a Python frame that lasts a millisecond or more, the stack that ends in that frame. */
    const char *python;
};

/* A file that native stacks refer to. The build id allows resolving missing symbols later. */
struct module_record {
    const char *path;
    const char *build_id;
};

/* A reading of a process's resident memory. Shared pages count in full. */
struct memory_record {
    uint32_t pid;
    uint64_t resident_bytes; /* 0: the process has ended */
    uint64_t peak_bytes;     /* the kernel's high-water mark since fork or exec; 0 if unknown */

    /*
     * These two are set only in a recording without probes, when the process is first read or has
     * changed its name.
     */
    uint32_t parent_pid;
    const char *name;
};

/*
 * Shows where thinning pauses or resumes a long recording's events. A few events follow a pause, to
 * finish the last steps.
 */
struct detail_record {
    uint32_t resumes; /* 1 if the events resume here, 0 if they pause */
    uint64_t lead_ns; /* how long after resuming it takes for steps to have all their events */
};

/*
 * Totals for consecutive steps whose detail was thinned out, in a process's main loop. Each step
 * includes the gap before it.
 */
struct step_times_record {
    uint32_t pid;
    uint32_t count;
    uint64_t whole_ns; /* the steps, and the gaps before them */
    uint64_t input_ns;
    uint64_t longest_ns; /* 0 if there is only one step */
};

struct record {
    enum record_kind kind;
    uint64_t time_ns;
    union {
        struct start_record start;
        struct stop_record stop;
        struct tick_record tick;
        struct loss_record loss;
        struct notice_record notice;
        struct thread_record thread;
        struct cycle_record cycle;
        struct syscall_record syscall;
        struct syscall_sum_record syscall_sum;
        struct mark_record mark;
        struct gpu_status_record gpu_status;
        struct gpu_device_record gpu_device;
        struct gpu_call_record gpu_call;
        struct gpu_op_record gpu_op;
        struct stack_record stack;
        struct module_record module;
        struct process_record process;
        struct memory_record memory;
        struct gpu_memory_record gpu_memory;
        struct rank_record rank;
        struct host_op_record host_op;
        struct gpu_pending_record gpu_pending;
        struct collective_record collective;
        struct gpu_health_record gpu_health;
        struct detail_record detail;
        struct step_times_record step_times;
    };
};
