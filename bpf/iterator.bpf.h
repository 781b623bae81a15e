// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The task iterator. It attaches to threads that are already running. Every second, and at the end,
 * it also reports each thread's unfinished cycle: otherwise a wait that never ends would not be
 * recorded.
 */
#pragma once

#include "lifecycle.bpf.h"

#define LONG_BLOCK_NS 1000000000 /* a wait this long gets a blocked_thread_event */

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PROBE_MAX_ATTACH_PIDS);
    __type(key, __u32); /* pid */
    __type(value, __u8);
} attach_pids SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PROBE_MAX_ARGUMENT_COPIES);
    __type(key, __u32); /* tid */
    __type(value, struct argument_copy);
} argument_copies SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PROBE_MAX_PATH_COPIES);
    __type(key, __u32); /* tid */
    __type(value, struct path_copy);
} path_copies SEC(".maps");

/*
 * A new task's state is built here and then copied into task storage. The task may be switching on
 * another CPU, so the state must be complete as soon as it exists.
 */
struct task_state new_state;

static __always_inline bool is_running(struct task_struct *task)
{
    struct task_struct___on_cpu *variant = (void *)task;

    return bpf_core_field_exists(variant->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(variant, on_cpu);
}

/* The time since the task left a CPU, from the scheduler's exec_start. 0 if that cannot be read. */
static __always_inline __u64 time_since_it_ran(struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return 0;
    struct rq *queue = BPF_CORE_READ(task, se.cfs_rq, rq);
    /* An idle CPU's clocks fall behind, so correct them by this CPU's clock. */
    __u64 now_ns = BPF_CORE_READ(queue, clock_task) + BPF_CORE_READ(current, se.cfs_rq, rq, clock) -
                   BPF_CORE_READ(queue, clock);
    __u64 last_ran_ns = task->se.exec_start;

    return last_ran_ns && now_ns > last_ran_ns ? now_ns - last_ran_ns : 0;
}

/* Sets new_state.path from the collector's copy, if the thread's syscall still uses that path. */
static __always_inline void use_path_copy(struct task_struct *task, __u32 tid)
{
    const struct path_copy *copy = bpf_map_lookup_elem(&path_copies, &tid);
    struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
    __u16 traits = traits_of(new_state.syscall);

    if (!copy || !(traits & SYSCALL_TAKES_PATH) || copy->address != path_argument(regs, traits))
        return;
    long size =
        bpf_probe_read_kernel_str(new_state.path.components, sizeof(copy->text), copy->text);

    new_state.waits_on_path = complete_path_argument(task, regs, traits, size, &new_state.path);
}

static __noinline void describe_sleep_at_attach(struct task_struct *task, __u32 run_state)
{
    __u32 tid = new_state.tid;
    const struct argument_copy *found = bpf_map_lookup_elem(&argument_copies, &tid);
    struct argument_copy copy = {0};

    if (found)
        copy = *found;
    begin_sleep(task, &new_state, run_state, &copy);
    use_path_copy(task, tid);
    new_state.slept_before_ns = time_since_it_ran(task);
    /* The verifier of 6.1 treats what is left in r0 as a result, and refuses a stack pointer. */
    asm volatile("r0 = 0" ::: "r0");
}

static __always_inline bool attach_task(struct task_struct *task, __u64 now_ns)
{
    __u32 pid = visible_pid(task), run_state = task->__state;

    if (!bpf_map_lookup_elem(&attach_pids, &pid) || !may_trace(task))
        return false;
    __builtin_memset(&new_state, 0, offsetof(struct task_state, path));
    begin_tracing(task, &new_state, control.iterator.level, now_ns);
    new_state.exec_pid = pid;
    new_state.is_on_cpu = is_running(task);
    if (!new_state.is_on_cpu && run_state != TASK_RUNNING)
        describe_sleep_at_attach(task, run_state);
    if (!create_state(task, &new_state, new_state.level))
        return false;

    /*
     * Treat the syscall in progress as if it began now, so that it gets an event and a stack when
     * it ends.
     */
    struct syscall_state *calls = syscalls_of(task);
    if (calls && new_state.syscall != SYSCALL_NONE && task->__state != TASK_RUNNING &&
        !calls->entered_ns) {
        calls->syscall = (__u32)new_state.syscall;
        calls->number = (__s32)SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(task));
        calls->entered_ns = now_ns;
    }
    report_thread(task, &new_state, THREAD_FOUND, 0, now_ns);
    return true;
}

static __noinline void report_blocked_thread(struct task_struct *task,
                                             const struct task_state *state, __u64 duration_ns,
                                             __u64 now_ns)
{
    struct blocked_thread_event *event = reserve_event(sizeof(*event));
    struct file *file = file_blocked_on(task, state);

    if (WAS_DROPPED(event))
        return;
    event->header = make_header(state, EVENT_BLOCKED_THREAD, now_ns);
    event->duration_ns = duration_ns;
    event->thread_pointer = THREAD_POINTER(task);
    event->registers = registers_in((void *)bpf_task_pt_regs(task));
    event->pid = state->pid;
    event->syscall = state->syscall;
    __u8 iowait_flag = state->cycle_flags & CYCLE_IOWAIT ? STACK_IOWAIT : 0;
    __u8 stopped_flag = task->__state & TASK_STOPPED_OR_TRACED ? STACK_STOPPED : 0;

    event->flags = iowait_flag | stopped_flag;
    event->is_uninterruptible = state->cycle_flags & CYCLE_UNINTERRUPTIBLE;
    event->resource = (struct resource){.kind = state->futex_kind};
    __builtin_memcpy(event->resource.address, &state->futex, sizeof(state->futex));
    event->pipe_fd = NO_FD;
    if (file)
        describe_file(file, &event->resource);
    if (file && (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFIFO)
        event->pipe_fd = state->fd;
    write_detail(&event->detail, task, file, &event->resource);
    if (state->waits_on_path) {
        event->resource.kind = RESOURCE_PATH;
        copy_path(&state->path, &event->detail.path);
    }
    event->detail.stack_bytes =
        stack_size(bpf_get_task_stack(task, event->detail.stack, sizeof(event->detail.stack), 0));
    submit_event(event);
}

static __always_inline void report_open_wait(struct task_struct *task, struct task_state *state,
                                             __u64 now_ns)
{
    struct cycle_event cycle = cycle_until(state, end_of_open_sleep(task, state, now_ns), now_ns);

    /* The thread may be running by now. If so, its own switch-in reports the wait. */
    if (cycle.in_ns > cycle.out_ns || cycle.out_ns >= now_ns || !should_report_cycle(state, now_ns))
        return;
    bool is_asleep = cycle.woken_ns == now_ns;
    bool wants_stack = state->kernel_stack_for_ns != cycle.out_ns && is_asleep &&
                       needs_kernel_stack(state, now_ns - cycle.out_ns);
    __u64 slept_ns =
        now_ns - cycle.out_ns + (cycle.out_ns == state->born_ns ? state->slept_before_ns : 0);

    if (wants_stack)
        state->kernel_stack_for_ns = cycle.out_ns;
    cycle.flags |= CYCLE_OPEN;
    cycle.wake_context = WAKE_UNKNOWN;
    report_cycle(&cycle, task, state, wants_stack, NULL);

    bool is_last_pass = control.iterator.purpose != ITERATE_TO_REPORT;
    bool is_new_long_wait = slept_ns >= LONG_BLOCK_NS && state->user_stack_for_ns != cycle.out_ns;
    /* A thread that waits for the GIL wakes every 5 ms to retry, and is still waiting then. */
    bool is_waiting = is_asleep || (is_last_pass && state->futex_kind == RESOURCE_GIL);

    if (is_waiting && (is_last_pass || is_new_long_wait)) {
        state->user_stack_for_ns = cycle.out_ns;
        report_blocked_thread(task, state, slept_ns, now_ns);
    }
}

/*
 * An idle thread is reported each time its wait has doubled, so hundreds of idle threads cost
 * little. Threads that make marks, and Python's main thread, are reported on every pass, because
 * the analysis of steps needs them promptly.
 */
static __always_inline bool is_report_due(const struct task_state *state, __u64 now_ns)
{
    if (control.iterator.purpose == ITERATE_TO_REPORT_GIL_WAITS)
        return !state->is_on_cpu && state->futex_kind == RESOURCE_GIL;
    return control.iterator.purpose == ITERATE_TO_REPORT_ALL || state->is_on_cpu ||
           !state->is_asleep || state->reported_for_ns != state->out_ns ||
           now_ns - state->reported_ns >= state->reported_ns - state->out_ns ||
           state->makes_marks || (state->tid == state->pid && python_of(state));
}

/* Returns whether the task was due for a report. */
static __always_inline bool report_task(struct task_struct *task, struct task_state *state,
                                        __u64 now_ns)
{
    if (!is_report_due(state, now_ns))
        return false;
    state->reported_for_ns = state->out_ns;
    state->reported_ns = now_ns;
    if (state->is_on_cpu)
        report_running_cycle(state, CYCLE_OPEN, now_ns);
    else if (!is_running(task)) /* if it is running, its switch-in was missed */
        report_open_wait(task, state, now_ns);
    report_syscall_sums(task, state, now_ns);
    report_thread(task, state, THREAD_STATUS, 0, now_ns);
    return true;
}

/*
 * Writes a byte for each task that made events, so that the collector can drain the rings between
 * reads.
 */
SEC("iter/task")
int iterate_task(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    bool has_reported = false;

    if (!task || (task->__state & TASK_DEAD))
        return 0;
    struct task_state *state = state_of(task);
    __u32 purpose = control.iterator.purpose;
    __u64 now_ns = clock_ns();

    if (purpose == ITERATE_TO_ATTACH)
        has_reported = !state && attach_task(task, now_ns);
    else if (state && purpose != ITERATE_TO_FOLLOW)
        has_reported = report_task(task, state, now_ns);
    else if (state && state->tid == control.iterator.tid)
        state->reports_every_cycle = state->makes_marks = true;
    if (has_reported)
        bpf_seq_write(context->meta->seq, &has_reported, sizeof(has_reported));
    return 0;
}
