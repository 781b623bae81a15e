// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Scheduler probes. A thread goes through cycles: it runs, may sleep, waits for a CPU, and is
 * switched in again. Each cycle is reported whole at that switch-in, so a lost event leaves a
 * visible gap and later events are still read correctly.
 */
#pragma once

#include "cpu_delay.h"
#include "futex.h"
#include "resource.h"

#define LIGHT_WAIT_NS 20000000 /* at `light`, the shortest wait that most threads report */
/* Unwinding the kernel stack takes microseconds, so it is done only for much longer waits. */
#define STACK_WAIT_NS 1000000
#define STACK_FAULT_NS 50000      /* the threshold for a wait outside any syscall */
#define EXPLAINED_DELAY_NS 300000 /* a wait for a CPU this long gets a cpu_delay */
#define FALLBACK_WAKEUPS 1024

/*
 * On 6.1, task storage cannot be read from an interrupt that arrives during another lookup. A
 * wake-up from such an interrupt is stored here for the switch-in to read. If the slot has been
 * overwritten by then, the switch-in counts a missed wake-up.
 */
struct fallback_wakeup {
    __u64 woken_ns;
    __u32 kernel_tid;
    __u32 context;
};
struct fallback_wakeup fallback_wakeups[FALLBACK_WAKEUPS];

static __always_inline __u8 wake_context(struct task_struct *current)
{
    __u32 hardirq_mask = control.hardirq_mask;

    if (!hardirq_mask)
        return WAKE_UNKNOWN;
    __u32 preempt_count = read_preempt_count(current, settings.preempt_count_from_rq);
    if (preempt_count & hardirq_mask)
        return WAKE_HARDIRQ;
    return preempt_count & SERVING_SOFTIRQ ? WAKE_SOFTIRQ : WAKE_TASK;
}

/*
 * Attached only at start-up. The collector sleeps on a timer, and this probe saves the preempt
 * count during the interrupt that wakes it. That value shows which bits count hard interrupts.
 *
 * TP_PROTO(struct task_struct *wakee)
 */
SEC("tp_btf/sched_waking")
int calibrate_waking(__u64 *ctx)
{
    struct task_struct *wakee = (void *)ctx[0];

    if (visible_tid(wakee) == control.calibrate_tid)
        control.calibrate_count =
            read_preempt_count(bpf_get_current_task_btf(), settings.preempt_count_from_rq);
    return 0;
}

/*
 * A wake-up often comes before the switch-out of the sleep that it ends. So this saves only the
 * time and the waker, and the switch-in reports them.
 *
 * TP_PROTO(struct task_struct *wakee)
 */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *ctx)
{
    struct task_struct *wakee = (void *)ctx[0];
    struct task_struct *current = bpf_get_current_task_btf();
    struct task_state *state = state_of(wakee);
    __u8 context = wake_context(current);

    if (state) {
        state->wake_context = context;
        state->waker_tid = context == WAKE_HARDIRQ || !may_name(current) ? 0 : visible_tid(current);
        state->woken_ns = clock_ns();
    } else if (context != WAKE_TASK) {
        __u32 kernel_tid = wakee->pid;

        fallback_wakeups[kernel_tid % FALLBACK_WAKEUPS] = (struct fallback_wakeup){
            .woken_ns = clock_ns(), .kernel_tid = kernel_tid, .context = context};
    }
    return 0;
}

/* When the current sleep ended. If the wake-up was missed, the whole wait counts as sleep. */
static __always_inline __u64 end_of_sleep(struct task_struct *task, struct task_state *state,
                                          __u64 in_ns)
{
    if (!state->is_asleep)
        return state->out_ns;
    /* The saved wake-up may be from an earlier sleep, or from one that never left the CPU. */
    if (state->woken_ns <= state->out_ns) {
        __u32 kernel_tid = task->pid;
        struct fallback_wakeup *fallback = &fallback_wakeups[kernel_tid % FALLBACK_WAKEUPS];

        if (fallback->kernel_tid == kernel_tid && fallback->woken_ns > state->in_ns &&
            fallback->woken_ns > state->woken_ns) {
            state->woken_ns = fallback->woken_ns;
            state->wake_context = fallback->context;
            state->waker_tid = 0;
        } else if (state->woken_ns <= state->in_ns) { /* they are equal after an earlier miss */
            increment_counter(COUNT_MISSED_WAKEUPS);
            state->woken_ns = in_ns;
            state->wake_context = WAKE_UNKNOWN;
            state->waker_tid = 0;
        }
    }
    return clamp(state->woken_ns, state->out_ns, in_ns);
}

static __always_inline struct cycle_event cycle_until(const struct task_state *state,
                                                      __u64 woken_ns, __u64 now_ns)
{
    struct cycle_event cycle = {
        .header = make_header(state, EVENT_CYCLE, now_ns),
        .in_ns = state->in_ns,
        .out_ns = state->out_ns,
        .woken_ns = woken_ns,
        .waker_tid = state->waker_tid,
        .cpu = state->cpu,
        .syscall = state->syscall,
        .flags = state->cycle_flags,
        .wake_context = state->wake_context,
        .resource.kind = state->futex_kind,
    };

    if (state->futex_kind)
        __builtin_memcpy(cycle.resource.address, &state->futex, sizeof(state->futex));
    return cycle;
}

static __always_inline void report_plain_cycle(const struct cycle_event *cycle)
{
    struct cycle_event *event = reserve_event(sizeof(*event));

    if (WAS_DROPPED(event))
        return;
    *event = *cycle;
    submit_event(event);
}

/* `preemptor` is the task that has just left this CPU, or NULL if that switch was not seen. */
static __always_inline void report_cycle(struct cycle_event *cycle, struct task_struct *task,
                                         struct task_state *state, bool wants_stack,
                                         struct task_struct *preemptor)
{
    /* After a missed switch-in, the saved file and the kernel stack are no longer the wait's. */
    bool is_switch_in_seen = !(cycle->flags & CYCLE_ESTIMATED);
    struct file *file = is_switch_in_seen ? file_blocked_on(task, state) : NULL;
    __u64 runnable_ns = cycle->header.time_ns - cycle->woken_ns;

    if (file)
        describe_file(file, &cycle->resource);
    else if (is_switch_in_seen && state->waits_on_path)
        cycle->resource.kind = RESOURCE_PATH;
    if (!wants_stack && cycle->resource.kind != RESOURCE_PATH && runnable_ns < EXPLAINED_DELAY_NS) {
        report_plain_cycle(cycle);
        return;
    }

    struct cycle_event *event = reserve_event(sizeof(*event) + sizeof(struct event_detail));
    if (WAS_DROPPED(event))
        return;
    struct event_detail *detail = (void *)(event + 1);
    *event = *cycle;
    write_detail(detail, task, file, &cycle->resource);
    if (!file && cycle->resource.kind == RESOURCE_PATH)
        copy_path(&state->path, &detail->path);
    if (runnable_ns >= EXPLAINED_DELAY_NS)
        describe_delay(task, state, preemptor, runnable_ns, &detail->delay);
    if (wants_stack && is_switch_in_seen) {
        long size = bpf_get_task_stack(task, detail->stack, sizeof(detail->stack), 0);

        detail->stack_bytes = size > 0 ? size : 0;
    }
    submit_event(event);
}

static __always_inline bool needs_kernel_stack(const struct task_state *state, __u64 blocked_ns)
{
    return blocked_ns >= (state->syscall == SYSCALL_NONE ? STACK_FAULT_NS : STACK_WAIT_NS);
}

static __always_inline bool should_report_cycle(const struct task_state *state, __u64 now_ns)
{
    return state->reports_every_cycle ||
           (now_ns - state->out_ns >= LIGHT_WAIT_NS && !state->is_kernel_thread);
}

static __always_inline void switch_in(struct task_struct *task, struct task_state *state,
                                      struct task_struct *preemptor, __u64 now_ns, __u8 flags)
{
    __u64 woken_ns = end_of_sleep(task, state, now_ns);

    if (should_report_cycle(state, now_ns)) {
        struct cycle_event cycle = cycle_until(state, woken_ns, now_ns);

        cycle.flags |= flags;
        report_cycle(&cycle, task, state, needs_kernel_stack(state, woken_ns - state->out_ns),
                     preemptor);
        if (state->level == LEVEL_LIGHT) /* at other levels, the sampling probe wakes it */
            wake_collector(current_cpu_ring(), PROBE_WAKE_BYTES);
    }
    state->blocked_ns += woken_ns - state->out_ns;
    state->runnable_ns += now_ns - woken_ns;
    state->in_ns = now_ns;
    state->cpu = bpf_get_smp_processor_id();
    state->is_on_cpu = true;
}

/*
 * Some kernels skip the probe for a few switch-ins. This estimates a skipped switch-in's time from
 * the thread's CPU clock.
 */
static __noinline void recover_switch_in(struct task_struct *task, struct task_state *state,
                                         __u64 now_ns)
{
    __u64 ran_ns = task->se.sum_exec_runtime - state->cpu_clock_ns;

    increment_counter(COUNT_MISSED_SWITCHES);
    switch_in(task, state, NULL, now_ns - clamp(ran_ns, 0, now_ns - state->out_ns),
              CYCLE_ESTIMATED);
}

/*
 * Saves what a thread is blocking on. Its registers give the syscall, so `light` needs no syscall
 * probes.
 */
static __always_inline void begin_sleep(struct task_struct *task, struct task_state *state,
                                        __u32 run_state, const struct argument_copy *copy)
{
    struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
    long number = SYSCALL_NUMBER(regs);

    state->is_asleep = true;
    if (run_state & TASK_UNINTERRUPTIBLE)
        state->cycle_flags = CYCLE_UNINTERRUPTIBLE;
    if (BPF_CORE_READ_BITFIELD(task, in_iowait))
        state->cycle_flags |= CYCLE_IOWAIT;
    if (run_state & TASK_STOPPED_OR_TRACED)
        state->cycle_flags |= CYCLE_STOPPED;
    if (number < 0 || state->is_kernel_thread)
        return;
    __u32 syscall = syscall_index(task, number);
    state->syscall = (__s16)syscall;
    state->fd = fd_of_syscall(regs, traits_of(syscall), copy);
    state->file = state->fd == NO_FD ? 0 : (__u64)file_at(task, state->fd);
    if (traits_of(syscall) & SYSCALL_CLOSES) {
        state->waits_on_path = state->has_closed_file_path;
    } else if ((traits_of(syscall) & SYSCALL_TAKES_PATH) && !state->file && !copy) {
        /* Copy the path now: the switch-in runs on another task, and cannot read this memory. */
        state->has_closed_file_path = false;
        state->waits_on_path = write_path_argument(traits_of(syscall), &state->path);
    } else if (traits_of(syscall) & SYSCALL_IS_FUTEX) {
        state->futex = SYSCALL_ARGUMENT_1(regs);
        state->futex_kind = kind_of_futex(state, regs, copy);
    }
}

static __always_inline void switch_out(struct task_struct *task, struct task_state *state,
                                       __u64 now_ns)
{
    if (!state->is_on_cpu)
        recover_switch_in(task, state, now_ns);
    state->is_asleep = false;
    state->cycle_flags = 0;
    state->syscall = SYSCALL_NONE;
    state->file = 0;
    state->waits_on_path = false;
    state->futex_kind = RESOURCE_NONE;
    save_throttle_clock(task, state);
    state->cpu_clock_ns = task->se.sum_exec_runtime;
    state->out_ns = now_ns;
    state->is_on_cpu = false;
    state->on_cpu_ns += now_ns - state->in_ns;
    state->switches++;
}

/* Defined in lifecycle.bpf.h. */
static void report_last_switch(struct task_struct *task, struct task_state *state, __u64 now_ns);

/*
 * TP_PROTO(bool is_preempted, struct task_struct *prev, struct task_struct *next,
 *          unsigned int prev_state)
 *
 * prev_state exists from Linux 5.18.
 */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *ctx)
{
    struct task_struct *prev = (void *)ctx[1], *next = (void *)ctx[2];
    struct task_state *leaving = state_of(prev), *arriving = state_of(next);

    /* Not `&&`: clang would make it an OR of the two pointers, which 6.1 and 6.12 refuse. */
    if (!leaving) {
        barrier_var(arriving);
        if (!arriving)
            return 0;
    }
    __u64 now_ns = clock_ns();

    if (leaving) {
        /*
         * This flag is set only for preemption in kernel code. Preempted user code is recognised by
         * its state, TASK_RUNNING.
         */
        bool is_preempted = ctx[0];
        /* The task's own field is racy, since a waker may already have changed it. */
        __u32 prev_state = prev->__state;

        if (settings.switch_has_state)
            prev_state = *(volatile __u64 *)&ctx[3];
        switch_out(prev, leaving, now_ns);
        if (prev_state & TASK_DEAD)
            report_last_switch(prev, leaving, now_ns);
        else if (!is_preempted && prev_state != TASK_RUNNING)
            begin_sleep(prev, leaving, prev_state, NULL);
    }
    if (arriving) {
        /* If its switch-out was missed, the thread counts as having run all along. */
        if (arriving->is_on_cpu)
            increment_counter(COUNT_MISSED_SWITCHES);
        else
            switch_in(next, arriving, prev, now_ns, 0);
    }
    return 0;
}
