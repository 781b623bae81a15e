// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The settings and events that the probes and the collector exchange. Both are built into one
 * binary, so unlike the capture these layouts may change freely.
 */
#pragma once

#include <linux/types.h>

#include "formats/python_layout.h"
#include "formats/syscall_traits.h"
#include "formats/vocabulary.h"

#define SYSCALL_LIMIT 512
#define SYSCALL_OTHER (SYSCALL_LIMIT - 1) /* 32-bit calls, and numbers past the limit */
#define SYSCALL_NONE (-1)
#define NO_FD (~0U)

#define PROBE_MAX_RINGS 16
#define PROBE_WAKE_BYTES (1 << 20) /* the collector is woken as a ring fills past this */
#define PROBE_STACK_DEPTH 16       /* frames of a kernel stack */
#define PROBE_PATH_BYTES 768
#define PROBE_PATH_ARGUMENT_BYTES 512
#define PROBE_MARK_NAME_BYTES 128
#define PROBE_MARK_FRAMES 4
#define PROBE_CGROUP_BYTES 512
#define PROBE_NATIVE_DEPTH 32
#define PROBE_PYTHON_DEPTH 512
#define PROBE_BLOCK_FRAMES 32
#define PROBE_COPY_BYTES (32 << 10) /* the most that a stack_copy holds */
#define PROBE_MAX_ATTACH_PIDS 1024
#define PROBE_MAX_ARGUMENT_COPIES 4096
#define PROBE_MAX_PATH_COPIES 256

/* Replaces the name of a process that the client may not trace. */
#define OTHER_USER_NAME "[another user]"

/*
 * The user and group id of a collector. It is not `nobody`, because other processes of that user
 * could signal the collector.
 */
#define UNUSED_ID 4294967294U

/* Login sessions and RDMA jobs are given these capabilities, which expose no secrets. */
#define HARMLESS_CAPABILITIES                                                                      \
    (1ULL << CAP_IPC_LOCK | 1ULL << CAP_SYS_NICE | 1ULL << CAP_WAKE_ALARM |                        \
     1ULL << CAP_BLOCK_SUSPEND)

/* Fixed before loading, so the verifier prunes the branches that this kernel cannot run. */
struct probe_settings {
    __u32 ring_mask;             /* the number of rings, a power of two, minus one */
    __u32 pid_namespace;         /* inode of the tracer's namespace; 0 for the initial one */
    __s64 preempt_count_from_rq; /* x86: distance between two per-CPU variables; 0 if unknown */
    __s64 clock_offset_ns;       /* the offset of the tracer's time namespace */
    __u32 switch_has_state;      /* sched_switch has the prev_state argument */
    __u32 copies_stacks;         /* stack events may carry a stack_copy */
    __u32 user_uid; /* if not 0, other users' tasks are not named; see bpf/ownership.h */
    __u32 user_gid;
    __u32 traces_only_user;
    __u16 syscall_traits[SYSCALL_LIMIT];
};

/* How many stacks are taken. */
enum sampling_mode {
    SAMPLING_SPARSE, /* a framework marks the steps */
    SAMPLING_MEDIUM, /* the job or JAX marks steps: sparse, but with every slow syscall's stack */
    SAMPLING_DENSE,  /* steps must be inferred: more CPU samples, and stacks of short syscalls */
};

/* What the task iterator does on a pass. */
enum iterator_purpose {
    ITERATE_TO_REPORT,
    ITERATE_TO_REPORT_ALL, /* also report threads that have been idle since their last report */
    ITERATE_TO_REPORT_GIL_WAITS, /* only the threads that wait for the GIL */
    ITERATE_TO_ATTACH,           /* to the processes in the map `attach_pids` */
    ITERATE_TO_FOLLOW,           /* report every cycle of one thread from now on */
};

struct iterator_request {
    __u32 purpose;
    __u32 level; /* for ITERATE_TO_ATTACH */
    __u32 tid;   /* for ITERATE_TO_FOLLOW */
};

/* Changed by the collector while the probes run. */
struct probe_control {
    __u32 hardirq_mask;  /* the preempt count's bits for hard interrupts; 0 while unknown */
    __u32 sampling;      /* enum sampling_mode */
    __u32 has_many_jobs; /* if set, each thread's own marks decide its sampling mode */
    __u32 has_step_function;
    __u32 calibrate_tid;   /* the thread whose wake-up calibrate_waking watches */
    __u32 calibrate_count; /* the preempt count that calibrate_waking saw */
    struct iterator_request iterator;
};

/*
 * A copy of what the first argument of a sleeping thread's syscall points to. The probes can read
 * only the current task's memory, so the collector makes this copy before the probes attach to the
 * thread.
 */
struct argument_copy {
    __u64 address;
    __u32 words[4];
};

/* A copy of the path argument of a sleeping thread's syscall, made for the same reason. */
struct path_copy {
    __u64 address;
    char text[PROBE_PATH_ARGUMENT_BYTES];
};

enum probe_counter {
    COUNT_RING_FULL,
    COUNT_NO_TASK_STATE,
    COUNT_MISSED_SWITCHES,
    COUNT_MISSED_WAKEUPS,
    COUNT_UNNAMED_SYSCALLS, /* summed as SYSCALL_OTHER, because the thread's table was full */
    PROBE_COUNTERS,         /* the number of loss counters */
};

/* Each uprobe's hits are counted at index PROBE_COUNTERS + its id. */
enum uprobe_id {
    UPROBE_TORCH_RANGE_START,
    UPROBE_TORCH_RANGE_END,
    UPROBE_TORCH_BACKWARD,
    UPROBE_TORCH_NEW_ITERATOR,
    UPROBE_TF_NEW_ITERATOR,
    UPROBE_TF_FETCH,
    UPROBE_TF_FETCHED,
    UPROBE_JAX_CALL,
    UPROBE_CUDA_WAIT,
    UPROBE_CUDA_WAITED,
    UPROBE_STEP_FUNCTION,
    UPROBES,
};

/* The last two counters, which do not count losses. */
#define COUNT_PRIVILEGED_EXECS (PROBE_COUNTERS + UPROBES) /* execs that ended tracing */
#define SUM_STACK_NS (COUNT_PRIVILEGED_EXECS + 1)         /* time spent taking stacks */

enum probe_event_kind {
    EVENT_THREAD,
    EVENT_CYCLE,
    EVENT_SYSCALL,
    EVENT_SYSCALL_SUM,
    EVENT_MARK,
    EVENT_STACK,
    EVENT_BLOCKED_THREAD,
    EVENT_CUDA_WAIT,
};

struct event_header {
    __u64 time_ns;
    __u32 tid;
    __u32 kind; /* enum probe_event_kind */
};

enum resource_kind {
    RESOURCE_NONE,
    RESOURCE_PATH,
    RESOURCE_PIPE,   /* id: inode */
    RESOURCE_SOCKET, /* id: inode; no peer is known */
    RESOURCE_UNIX,   /* id: the peer's pid */
    RESOURCE_IPV4,
    RESOURCE_IPV6,
    RESOURCE_GIL,
    RESOURCE_SEMAPHORE, /* address: the address of its futex */
    RESOURCE_MUTEX,     /* address: the address of its futex */
};

struct resource {
    __u8 kind;
    __u8 is_stream; /* the path names something other than a file, a directory or a disk */
    __be16 port;
    __u32 id;
    __u8 address[16];
};

enum path_extent {
    PATH_CUT, /* too long or too deep: the components nearest "/" are missing */
    PATH_ABSOLUTE,
    PATH_UNLINKED, /* needs no leading "/": "[eventfd]", or an argument as given */
};

struct path_text {
    __u16 bytes;
    __u8 extent;                       /* enum path_extent */
    __u8 has_argument;                 /* the first component is a syscall's argument, as given */
    char components[PROBE_PATH_BYTES]; /* each NUL-terminated, the leaf first */
};

/* Why a thread that could run had to wait. */
struct cpu_delay {
    __u64 throttled_ns;
    __u32 quota_millicpus;
    __u32 preemptor_pid;
    __u32 preemptor_tid;
    char preemptor[16]; /* empty if there was none */
    __u32 cgroup_bytes;
    char cgroup[PROBE_CGROUP_BYTES]; /* its path, in the format of path_text.components */
};

/* Follows an event only when it is needed, which keeps the frequent events small. */
struct event_detail {
    struct cpu_delay delay; /* only for a cycle */
    __u32 stack_bytes;
    __u64 stack[PROBE_STACK_DEPTH];
    struct path_text path;
};

/*
 * The resident pages of the thread's process. Both fields are 0 if the thread has no user memory,
 * or the count cannot be read.
 */
struct resident_pages {
    __u32 now;
    __u32 earlier_peak; /* the kernel's high-water mark, which may be below `now` */
};

struct thread_probe_event {
    struct event_header header;
    struct resident_pages resident;
    __u64 born_ns;
    __u64 running_ns;
    __u64 runnable_ns;
    __u64 blocked_ns;
    __u64 switches;
    __u32 pid;
    __u32 parent_tid;
    __u32 event; /* enum thread_event */
    __u32 allowed_cpus;
    __u32 exit_signal;
    char name[16];
};

/*
 * The probes copy the next two structs from the BPF stack, and verifiers before 5.15.163 refuse
 * padding.
 */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
struct cycle_event {
    struct event_header header;
    __u64 in_ns;
    __u64 out_ns;
    __u64 woken_ns;
    __u32 waker_tid;
    __u16 cpu;
    __s16 syscall;
    __u8 flags;
    __u8 wake_context;
    __u16 unused;
    struct resource resource;
    __u32 unused_end;
};
_Static_assert(sizeof(struct cycle_event) == 80, "one is written at every switch");

struct syscall_event {
    struct event_header header;
    __u64 duration_ns;
    __s64 result;
    __u32 syscall;
    struct resource resource;
    __u32 unused_end;
};
#pragma GCC diagnostic pop

struct syscall_sum_event {
    struct event_header header;
    __u64 count;
    __u64 total_ns;
    __u32 syscall;
};

struct mark_event {
    struct event_header header;
    struct resident_pages resident;
    __u64 key;
    __s64 value;
    __u32 pid;
    __u16 source;
    __u16 kind;
    char name[PROBE_MARK_NAME_BYTES];
};

/* A buffer for the job's Python objects, because the BPF stack is too small. */
struct python_scratch {
    __u64 words[33];
};

struct python_walk {
    __u32 depth;
    __u8 is_cut;         /* the outermost frame was not reached */
    __u8 detects_import; /* whether the walk should set is_importing */
    __u8 is_importing;   /* a frame is in importlib */
    struct python_scratch scratch;
};

struct frame_block {
    struct python_frame frames[PROBE_BLOCK_FRAMES];
};

/*
 * Follows the mark_event of a fetch or an optimiser's step. `arguments` holds the addresses of each
 * frame's first arguments, and not their contents.
 */
struct mark_frames {
    struct python_walk walk;
    struct python_frame frames[PROBE_MARK_FRAMES];
    __u64 arguments[PROBE_MARK_FRAMES][3];
};

/* Followed by its blocks of Python frames, the innermost first, and then any stack_copy. */
struct stack_event {
    struct event_header header;
    struct resident_pages resident;
    __u64 duration_ns;
    __u32 pid;
    __s16 syscall;
    __u8 trigger;
    __u8 flags;
    __u8 generations; /* how many generations the garbage collector was examining; 0 if unknown */
    __u8 frame_blocks;
    __u32 native_bytes;
    struct resource resource;
    struct python_walk python;
    __u64 native[PROBE_NATIVE_DEPTH];
    struct event_detail detail;
};

struct user_registers {
    __u64 pc, sp, fp, link;
};

/* Follows a stack event at `full`. It is unwound at once, and never stored. */
struct stack_copy {
    struct user_registers registers;
    __u64 size_bytes;
    __u8 bytes[PROBE_COPY_BYTES + 4096]; /* from sp up; the spare page is for the verifier */
};

/*
 * A thread in a long wait. The collector reads the thread's user stacks, which do not change during
 * the wait.
 */
struct blocked_thread_event {
    struct event_header header;
    __u64 duration_ns;
    __u64 thread_pointer;
    struct user_registers registers;
    __u32 pid;
    __s16 syscall;
    __u8 flags; /* enum stack_flag */
    __u8 is_uninterruptible;
    __u32 pipe_fd; /* the descriptor of the pipe or FIFO that the thread waits on, or NO_FD */
    struct resource resource;
    struct event_detail detail;
};

struct cuda_wait_event {
    struct event_header header;
    __u64 duration_ns;
    __u32 pid;
    __u32 function; /* which CUDA function: the uprobe's attach cookie */
};
