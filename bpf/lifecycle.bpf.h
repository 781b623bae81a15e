// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Probes for the fork, exec and exit of traced threads. */
#pragma once

#include "ownership.h"
#include "rss.h"
#include "sched.bpf.h"
#include "syscall.bpf.h"

#define EXIT_SIGNAL_MASK 0x7f
#define MAX_TICK_NS 10000000 /* how far a running thread's CPU clock may lag */

static __always_inline void reset_thread_state(struct task_struct *task, struct task_state *state,
                                               __u64 now_ns)
{
    state->tid = visible_tid(task);
    state->pid = visible_pid(task);
    state->born_ns = state->in_ns = state->out_ns = now_ns;
    state->born_cpu_clock_ns = state->cpu_clock_ns = task->se.sum_exec_runtime;
    state->on_cpu_ns = state->runnable_ns = state->blocked_ns = state->switches = 0;
    state->syscall = SYSCALL_NONE;
    save_throttle_clock(task, state);
}

/* `state` must be zeroed. */
static __always_inline void begin_tracing(struct task_struct *task, struct task_state *state,
                                          __u8 level, __u64 now_ns)
{
    state->level = level;
    state->is_kernel_thread = task->flags & PF_KTHREAD;
    state->reports_every_cycle = level != LEVEL_LIGHT && !state->is_kernel_thread;
    state->thread_sampling = SAMPLING_DENSE;
    reset_thread_state(task, state, now_ns);
}

/* Creates the task's state as a copy of `initial`, or zeroed if that is NULL. NULL on failure. */
static __always_inline struct task_state *create_state(struct task_struct *task,
                                                       struct task_state *initial, __u8 level)
{
    struct task_state *state =
        bpf_task_storage_get(&task_states, task, initial, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!state)
        increment_counter(COUNT_NO_TASK_STATE);
    else if (level != LEVEL_LIGHT)
        create_syscall_state(task, level);
    return state;
}

/*
 * For a thread that is off the CPU, returns the time at which its sleep ended. That is now_ns if
 * the thread is still asleep, and the time of its switch-out if it was preempted.
 */
static __always_inline __u64 end_of_open_sleep(struct task_struct *task,
                                               const struct task_state *state, __u64 now_ns)
{
    __u32 run_state = task->__state;

    if (!state->is_asleep)
        return state->out_ns;
    /* The saved wake-up may be an earlier one, which came while the thread was still running. */
    if ((run_state != TASK_RUNNING && run_state != TASK_WAKING) || state->woken_ns <= state->in_ns)
        return now_ns;
    return clamp(state->woken_ns, state->out_ns, now_ns);
}

/* Reports a thread's identity and its time totals, including the current cycle. */
static __noinline void report_thread(struct task_struct *task, const struct task_state *state,
                                     __u32 kind, __u32 parent_tid, __u64 now_ns)
{
    struct thread_probe_event *event = reserve_event(sizeof(*event));
    __u64 on_cpu_ns = state->on_cpu_ns, runnable_ns = state->runnable_ns;
    __u64 blocked_ns = state->blocked_ns;
    __u64 cpu_clock_ns = task->se.sum_exec_runtime - state->born_cpu_clock_ns;

    if (WAS_DROPPED(event))
        return;
    if (state->is_on_cpu && now_ns > state->in_ns) {
        on_cpu_ns += now_ns - state->in_ns;
        cpu_clock_ns += clamp(now_ns - state->in_ns, 0, MAX_TICK_NS);
    } else if (!state->is_on_cpu && now_ns > state->out_ns) {
        __u64 woken_ns = end_of_open_sleep(task, state, now_ns);

        blocked_ns += woken_ns - state->out_ns;
        runnable_ns += now_ns - woken_ns;
    }
    /* CPU time that a hypervisor or an interrupt took counts as runnable, and not as running. */
    __u64 running_ns = clamp(cpu_clock_ns, 0, on_cpu_ns);

    event->header = make_header(state, EVENT_THREAD, now_ns);
    event->resident = resident_pages_of(task);
    event->born_ns = state->born_ns;
    event->running_ns = running_ns;
    event->runnable_ns = runnable_ns + on_cpu_ns - running_ns;
    event->blocked_ns = blocked_ns;
    event->switches = state->switches;
    event->pid = state->pid;
    event->parent_tid = parent_tid;
    event->event = kind;
    event->allowed_cpus = task->nr_cpus_allowed;
    event->exit_signal = 0;
    if (kind == THREAD_EXIT && (task->flags & PF_EXITING))
        event->exit_signal = task->exit_code & EXIT_SIGNAL_MASK;
    bpf_core_read(event->name, sizeof(event->name), &task->comm);
    submit_event(event);
}

/* Reports the current cycle of a running thread, up to now_ns. */
static __noinline void report_running_cycle(const struct task_state *state, __u8 flags,
                                            __u64 now_ns)
{
    struct cycle_event cycle = cycle_until(state, now_ns, now_ns);

    if (!state->reports_every_cycle || now_ns <= cycle.in_ns)
        return;
    cycle.out_ns = now_ns;
    cycle.syscall = SYSCALL_NONE;
    cycle.flags = flags;
    cycle.resource.kind = RESOURCE_NONE;
    report_plain_cycle(&cycle);
}

static __always_inline void report_last_switch(struct task_struct *task, struct task_state *state,
                                               __u64 now_ns)
{
    report_running_cycle(state, 0, now_ns);
    report_thread(task, state, THREAD_EXIT, 0, now_ns);
}

/* TP_PROTO(struct task_struct *parent, struct task_struct *child) */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *ctx)
{
    struct task_struct *child = (void *)ctx[1];
    struct task_struct *parent_task = (void *)ctx[0];
    struct task_state *parent = state_of(parent_task);

    if (!parent)
        return 0;
    __u64 now_ns = clock_ns();
    struct task_state *state = create_state(child, NULL, parent->level);
    if (!state)
        return 0;
    begin_tracing(child, state, parent->level, now_ns);
    state->exec_pid = parent->exec_pid;
    report_thread(child, state, THREAD_FORK, parent->tid, now_ns);
    return 0;
}

/*
 * Called when a thread execs a program that the user may not trace. Reports the thread as having
 * exited. The new program has not yet run an instruction.
 */
static __always_inline void stop_tracing(struct task_struct *task, struct task_state *state,
                                         __u64 now_ns)
{
    increment_counter(COUNT_PRIVILEGED_EXECS);
    report_syscall_sums(task, state, now_ns);
    report_last_switch(task, state, now_ns);
    bpf_task_storage_delete(&syscall_states, task);
    bpf_task_storage_delete(&task_states, task);
}

/* TP_PROTO(struct task_struct *task, pid_t old_pid, struct linux_binprm *program) */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *ctx)
{
    struct task_struct *task = (void *)ctx[0];
    struct linux_binprm *program = (void *)ctx[2];
    struct task_state *state = state_of(task);

    if (!state)
        return 0;
    __u64 now_ns = clock_ns();

    if (traces_only_user() &&
        (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) || !belongs_to_user(task))) {
        stop_tracing(task, state, now_ns);
        return 0;
    }
    /* A non-leader that calls exec takes the leader's id, so report it as a new thread. */
    if (state->tid != state->pid) {
        report_syscall_sums(task, state, now_ns);
        report_last_switch(task, state, now_ns);
        reset_thread_state(task, state, now_ns);
        if (bpf_task_storage_delete(&syscall_states, task) == 0)
            create_syscall_state(task, state->level);
    }
    /*
     * On x86-64, every kind of exec returns as execve, so update the number that on_syscall_exit
     * expects.
     */
    struct syscall_state *calls = syscalls_of(task);
    if (calls)
        calls->number = (__s32)SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(task));
    state->range_depth = state->fetch_depth = 0;
    state->exec_pid = state->pid;
    state->python_thread = 0;
    state->thread_sampling = SAMPLING_DENSE;
    bpf_map_delete_elem(&pythons, &state->exec_pid);
    report_thread(task, state, THREAD_EXEC, 0, now_ns);
    return 0;
}

/*
 * The parent may learn of the exit, and end the recording, before the thread's last switch. So the
 * thread's state is reported here too.
 *
 * TP_PROTO(struct task_struct *task, ...)
 */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *ctx)
{
    struct task_struct *task = (void *)ctx[0];
    struct task_state *state = state_of(task);

    if (!state)
        return 0;
    __u64 now_ns = clock_ns();

    if (!state->is_on_cpu)
        recover_switch_in(task, state, now_ns);
    report_syscall_sums(task, state, now_ns);
    report_running_cycle(state, CYCLE_OPEN, now_ns);
    report_thread(task, state, THREAD_STATUS, 0, now_ns);
    return 0;
}
