// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * What the probes and the collector exchange. Both are built into one binary, so unlike the
 * capture these layouts may change freely.
 */
#pragma once

#include <linux/types.h>

#include "formats/vocabulary.h"

#define SYSCALL_LIMIT 512
#define SYSCALL_OTHER (SYSCALL_LIMIT - 1) /* 32-bit calls, and numbers past the limit */
#define SYSCALL_NONE (-1)

#define PROBE_MAX_RINGS 16
#define PROBE_STACK_DEPTH 16
#define PROBE_PATH_BYTES 768
#define PROBE_MARK_NAME_BYTES 128

enum syscall_trait {
    SYSCALL_TAKES_FD = 1 << 0, /* as its first argument */
    SYSCALL_POLLS = 1 << 1,    /* takes an array of struct pollfd and its length */
    SYSCALL_RETURNS_FD = 1 << 2,
    SYSCALL_PACES_INPUT = 1 << 3, /* reported even when short, up to a rate */
};

/* Fixed before loading, so the verifier prunes the branches that this kernel cannot run. */
struct probe_settings {
    __u32 ring_mask;
    __u32 pid_namespace;         /* inode of the tracer's; 0 for the initial one */
    __s64 preempt_count_from_rq; /* x86: distance between two per-CPU variables; 0 if unknown */
    __u32 switch_has_state;
    __u8 syscall_traits[SYSCALL_LIMIT];
};

/* Changed by the collector while the probes run. */
struct probe_control {
    __u32 hardirq_mask; /* 0 while unknown */
    __u32 calibrate_tid;
    __u32 calibrate_count;
    /* Requests that the task iterator carries out on its next pass. */
    __u32 adopt_pid;
    __u32 adopt_level;
    __u32 adopt_recordings;
    __u32 detail_tid;
};

enum probe_counter {
    COUNT_RING_FULL,
    COUNT_NO_TASK_STATE,
    COUNT_MISSED_SWITCHES,
    COUNT_MISSED_WAKEUPS,
    COUNT_UNNAMED_SYSCALLS,
    PROBE_COUNTERS,
};

/* Hits of each are counted too, at PROBE_COUNTERS + its value. */
enum uprobe_id {
    UPROBE_TORCH_RANGE_START,
    UPROBE_TORCH_RANGE_END,
    UPROBE_TORCH_BACKWARD,
    UPROBE_TORCH_NEW_ITERATOR,
    UPROBE_TF_NEW_ITERATOR,
    UPROBE_TF_FETCH,
    UPROBE_TF_FETCHED,
    UPROBES,
};

enum probe_event_kind {
    EVENT_THREAD,
    EVENT_CYCLE,
    EVENT_SYSCALL,
    EVENT_SYSCALL_SUM,
    EVENT_MARK,
};

struct event_header {
    __u64 time_ns;
    __u32 tid;
    __u16 kind;
    __u16 recordings; /* a bit for each recording that the thread belongs to */
};

enum resource_kind {
    RESOURCE_NONE,
    RESOURCE_PATH,
    RESOURCE_PIPE,   /* id: inode */
    RESOURCE_SOCKET, /* id: inode; no peer is known */
    RESOURCE_UNIX,   /* id: the peer's pid */
    RESOURCE_IPV4,
    RESOURCE_IPV6,
};

struct resource {
    __u16 kind;
    __be16 port;
    __u32 id;
    __u8 address[16];
};

enum path_extent {
    PATH_CUT, /* too long or too deep: the components nearest the root are missing */
    PATH_ABSOLUTE,
    PATH_UNLINKED, /* in no directory, like "[eventfd]" */
};

/* Follows an event only when it has a path or a stack, which keeps the frequent events small. */
struct event_detail {
    __u32 stack_bytes;
    __u16 path_bytes;
    __u16 path_extent;
    __u64 stack[PROBE_STACK_DEPTH];
    char path[PROBE_PATH_BYTES]; /* NUL-terminated components, the leaf first */
};

struct thread_probe_event {
    struct event_header header;
    __u64 born_ns;
    __u64 running_ns;
    __u64 runnable_ns;
    __u64 blocked_ns;
    __u64 switches;
    __u32 pid;
    __u32 parent_tid;
    __u32 event;
    char name[16];
};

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
    struct resource resource;
};
_Static_assert(sizeof(struct cycle_event) == 80, "one is written at every switch");

struct syscall_event {
    struct event_header header;
    __u64 duration_ns;
    __s64 result;
    __u32 syscall;
    struct resource resource;
};

struct syscall_sum_event {
    struct event_header header;
    __u64 count;
    __u64 total_ns;
    __u32 syscall;
};

struct mark_event {
    struct event_header header;
    __u64 key;
    __s64 value;
    __u32 pid;
    __u16 source;
    __u16 kind;
    char name[PROBE_MARK_NAME_BYTES];
};
