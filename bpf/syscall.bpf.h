// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Syscall probes. Every call is added to totals per thread and syscall, so a burst of short calls
 * makes no events. Only slow calls, and a limited number of short reads and polls, are reported
 * individually.
 */
#pragma once

#include "futex.h"
#include "stack.h"

#define SLOW_SYSCALL_NS 100000
#define SLOW_NS_PER_STACK 1000000 /* time in slow calls that must add up before the next stack */
#define ALWAYS_STACK_NS 50000000  /* a call this long always has a stack */
/* With sparse sampling, the time between a thread's stacks of one syscall. */
#define REPEAT_SPACING_NS 400000000
/*
 * The stacks of short calls are at least INFERENCE_SPACING_NS apart. A thread other than the main
 * one must also use INFERENCE_CPU_NS of CPU time between them.
 */
#define INFERENCE_SPACING_NS 2000000
#define INFERENCE_CPU_NS 1000000
#define RATE_WINDOW_NS 100000000
#define RATE_LIMIT_EVENTS 100 /* short calls reported per thread in each RATE_WINDOW_NS */
#define SYSCALL_SLOTS 128     /* distinct syscalls per thread; the last slot takes the overflow */

struct syscall_slot {
    __u64 count;
    __u64 total_ns;
    __u64 last_stack_at_ns; /* when a slow call last had a stack */
    __u32 reported_count;   /* the low bits of `count` at the last report */
    __u32 syscall;
};

/* Separate from task_state, so that a thread at `light` does not need this memory. */
struct syscall_state {
    __u64 entered_ns;    /* 0 outside a call */
    __u64 slow_ns;       /* time in slow calls since the last one that had a stack */
    __u64 considered_ns; /* when a call was last considered for a stack */
    __u64 stack_cpu_ns;  /* the thread's CPU time at the last short call's stack */
    __u64 rate_window_end_ns;
    __u32 rate_events_left;
    __u32 syscall;
    __s32 number; /* the raw number, as in the saved registers */
    __u32 slots_used;
    bool reports_every_call;
    __u8 slot_numbers[SYSCALL_LIMIT]; /* the slot's index plus one; 0 for none yet */
    struct syscall_slot slots[SYSCALL_SLOTS];
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct syscall_state);
} syscall_states SEC(".maps");

static __always_inline struct syscall_state *syscalls_of(struct task_struct *task)
{
    return bpf_task_storage_get(&syscall_states, task, NULL, 0);
}

static __always_inline void create_syscall_state(struct task_struct *task, __u8 level)
{
    struct syscall_state *calls =
        bpf_task_storage_get(&syscall_states, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!calls) {
        increment_counter(COUNT_NO_TASK_STATE);
        return;
    }
    calls->reports_every_call = level == LEVEL_FULL;
}

static __always_inline struct syscall_slot *slot_for(struct syscall_state *calls, __u32 syscall)
{
    __u8 *slot_number = &calls->slot_numbers[syscall & (SYSCALL_LIMIT - 1)];

    if (!*slot_number) {
        bool has_room = calls->slots_used < SYSCALL_SLOTS - 1;
        __u32 index = has_room ? calls->slots_used : SYSCALL_SLOTS - 1;

        calls->slots[index & (SYSCALL_SLOTS - 1)].syscall = has_room ? syscall : SYSCALL_OTHER;
        calls->slots_used = index + 1;
        *slot_number = index + 1;
        if (!has_room)
            increment_counter(COUNT_UNNAMED_SYSCALLS);
    }
    return &calls->slots[(*slot_number - 1) & (SYSCALL_SLOTS - 1)];
}

/*
 * Reports the totals that have changed. They are cumulative, so a lost or repeated report does no
 * harm.
 */
static __noinline void report_syscall_sums(struct task_struct *task, const struct task_state *state,
                                           __u64 now_ns)
{
    struct syscall_state *calls = syscalls_of(task);

    for (__u32 i = 0; calls && i < SYSCALL_SLOTS && i < calls->slots_used; i++) {
        struct syscall_slot *slot = &calls->slots[i];
        __u64 calls_made = slot->count;

        if ((__u32)calls_made == slot->reported_count)
            continue;
        struct syscall_sum_event *event = reserve_event(sizeof(*event));
        if (WAS_DROPPED(event))
            return;
        event->header = make_header(state, EVENT_SYSCALL_SUM, now_ns);
        event->count = calls_made;
        event->total_ns = slot->total_ns;
        event->syscall = slot->syscall;
        submit_event(event);
        slot->reported_count = calls_made;
    }
}

static __always_inline bool is_wanted_when_short(__u32 syscall)
{
    __u16 traits = traits_of(syscall);

    return (traits & SYSCALL_RECEIVES) ||
           ((traits & SYSCALL_MAY_FETCH_INPUT) && control.sampling == SAMPLING_DENSE &&
            !control.has_many_jobs);
}

static __always_inline bool is_within_rate_limit(struct syscall_state *calls, __u64 now_ns)
{
    if (now_ns >= calls->rate_window_end_ns) {
        calls->rate_window_end_ns = now_ns + RATE_WINDOW_NS;
        calls->rate_events_left = RATE_LIMIT_EVENTS;
    }
    if (!calls->rate_events_left)
        return false;
    calls->rate_events_left--;
    return true;
}

/*
 * The file of the syscall that has just returned, as a number: a global function cannot return a
 * pointer.
 */
VERIFIED_ONCE __u64 file_of_finished_syscall(__u32 syscall, __s64 result)
{
    struct task_struct *current = bpf_get_current_task_btf();
    __u16 traits = traits_of(syscall);

    if ((traits & SYSCALL_RETURNS_FD) && result >= 0)
        return (__u64)file_at(current, result);
    return (__u64)file_of_syscall(current, (void *)bpf_task_pt_regs(current), traits, NULL);
}

VERIFIED_ONCE int report_syscall(struct syscall_event *call)
{
    if (!call)
        return 0;
    struct task_struct *current = bpf_get_current_task_btf();
    struct task_state *state = state_of(current);
    __u16 traits = traits_of(call->syscall);
    struct file *file = (void *)file_of_finished_syscall(call->syscall, call->result);
    struct syscall_event *event;

    if (!state)
        return 0;
    call->header = make_header(state, EVENT_SYSCALL, call->header.time_ns);
    if (file)
        describe_file(file, &call->resource);
    if (call->resource.kind == RESOURCE_PATH || (!file && has_path_without_file(state, traits))) {
        event = reserve_event(sizeof(*event) + sizeof(struct event_detail));
        if (WAS_DROPPED(event))
            return 0;
        struct event_detail *detail = (void *)(event + 1);

        write_detail(detail, current, file, &call->resource);
        if (!file)
            write_path_without_file(state, traits, &call->resource, &detail->path);
    } else {
        event = reserve_event(sizeof(*event));
        if (WAS_DROPPED(event))
            return 0;
    }
    *event = *call;
    submit_event(event);
    return 0;
}

static __always_inline bool wants_short_call_stack(struct syscall_state *calls,
                                                   const struct task_state *state, __u64 now_ns)
{
    if (sampling_of(state) != SAMPLING_DENSE || !is_stack_due(state, TRIGGER_SYSCALL, now_ns))
        return false;
    if (state->tid == state->pid)
        return true;
    /* A pool may have hundreds of threads, so limit each one's stacks by the CPU time it uses. */
    __u64 cpu_ns = state->on_cpu_ns + now_ns - state->in_ns;

    if (!state->python_thread || cpu_ns - calls->stack_cpu_ns < INFERENCE_CPU_NS)
        return false;
    calls->stack_cpu_ns = cpu_ns;
    return true;
}

/*
 * Slow calls get stacks in proportion to their time. They get fewer stacks where steps are marked,
 * because a pipeline's threads repeat the same few waits in every step. The stacks of short calls
 * show where a Python program is in its loop, which matters only while steps must be inferred.
 */
VERIFIED_ONCE int should_take_user_stack(struct syscall_state *calls, struct syscall_slot *slot,
                                         __u64 first_argument, __u64 duration_ns, __u64 now_ns)
{
    if (!calls)
        return false;
    if (!slot)
        return false;
    bool has_enough_slow_time = false;

    if (duration_ns >= SLOW_SYSCALL_NS) {
        calls->slow_ns += duration_ns;
        has_enough_slow_time = calls->slow_ns >= SLOW_NS_PER_STACK;
    }
    if (!has_enough_slow_time && (now_ns - calls->considered_ns < INFERENCE_SPACING_NS ||
                                  control.sampling != SAMPLING_DENSE))
        return false;
    struct task_state *state = state_of(bpf_get_current_task_btf());
    if (!state)
        return false;
    const struct python_process *python = python_of(state);

    if (python && (traits_of(calls->syscall) & SYSCALL_IS_FUTEX) && is_gil(python, first_argument))
        return false;
    calls->considered_ns = now_ns;
    if (!has_enough_slow_time)
        return python && wants_short_call_stack(calls, state, now_ns);
    if (duration_ns < ALWAYS_STACK_NS) {
        if (sampling_of(state) == SAMPLING_SPARSE) {
            if (now_ns - slot->last_stack_at_ns < REPEAT_SPACING_NS)
                return false;
        } else if (duration_ns < SLOW_NS_PER_STACK &&
                   !is_stack_due(state, TRIGGER_SYSCALL, now_ns)) {
            return false;
        }
    }
    calls->slow_ns = 0;
    slot->last_stack_at_ns = now_ns;
    return true;
}

/* TP_PROTO(struct pt_regs *regs, long number) */
SEC("tp_btf/sys_enter")
int on_syscall_entry(__u64 *ctx)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct syscall_state *calls = syscalls_of(current);

    if (!calls)
        return 0;
    long number = (long)ctx[1];

    calls->number = (__s32)number;
    calls->syscall = syscall_index(current, number);
    if (traits_of(calls->syscall) & SYSCALL_CLOSES) {
        struct task_state *state = state_of(current);

        if (state) {
            struct pt_regs *regs = (void *)ctx[0];

            begin_close(current, state, SYSCALL_ARGUMENT_1(regs));
        }
    }
    calls->entered_ns = clock_ns();
    return 0;
}

/* TP_PROTO(struct pt_regs *regs, long result) */
SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64 *ctx)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct syscall_state *calls = syscalls_of(current);

    /*
     * An exit has no entry if it is a new thread's return from clone, if seccomp refused the call,
     * or if the kernel skipped the entry probe.
     */
    if (!calls || !calls->entered_ns)
        return 0;
    __u64 now_ns = clock_ns(), duration_ns = now_ns - calls->entered_ns;
    __u32 syscall = calls->syscall;
    struct pt_regs *regs = (void *)ctx[0];
    __s32 number = (__s32)SYSCALL_NUMBER(regs); /* rt_sigreturn clears it */

    calls->entered_ns = 0;
    /*
     * If the numbers differ, the saved entry is an earlier call's. The kernel did not run the
     * probes in between, and has counted those misses.
     */
    if (number != calls->number && number >= 0)
        return 0;
    struct syscall_slot *slot = slot_for(calls, syscall);

    slot->total_ns += duration_ns;
    slot->count++;
    if (duration_ns >= SLOW_SYSCALL_NS || calls->reports_every_call ||
        (is_wanted_when_short(syscall) && is_within_rate_limit(calls, now_ns))) {
        __s64 result = (__s64)ctx[1];
        struct syscall_event call = {
            .header.time_ns = now_ns,
            .duration_ns = duration_ns,
            .result = result,
            .syscall = syscall,
        };

        report_syscall(&call);
    }
    if (should_take_user_stack(calls, slot, SYSCALL_ARGUMENT_1(regs), duration_ns, now_ns)) {
        __s64 result = (__s64)ctx[1];
        struct stack_request request = {
            .trigger = TRIGGER_SYSCALL,
            .time_ns = now_ns,
            .duration_ns = duration_ns,
            .syscall = (__s16)syscall,
            .file = file_of_finished_syscall(syscall, result),
        };

        report_stack(ctx, &request);
    }
    return 0;
}
