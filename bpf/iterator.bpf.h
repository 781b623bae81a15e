// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The task iterator. It adopts threads that are already running, and every second and at the end it
 * reports what is open: without that, a wait that never ends would leave no trace.
 */
#pragma once

#include "lifecycle.bpf.h"

#define SLEEPER_NS 1000000000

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

/* The task may be switching on another CPU, so its state must be whole from the first. */
struct task_state newcomer;

static __always_inline bool is_running(struct task_struct *task)
{
    struct task_struct___on_cpu *flavour = (void *)task;

    return bpf_core_field_exists(flavour->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(flavour, on_cpu);
}

/* The scheduler's clock of the task stood still when it left the CPU. 0 if that cannot be read. */
static __always_inline __u64 time_since_it_ran(struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return 0;
    struct rq *queue = BPF_CORE_READ(task, se.cfs_rq, rq);
    /* An idle CPU's clocks fall behind, and ours do not. */
    __u64 now_ns = BPF_CORE_READ(queue, clock_task) + BPF_CORE_READ(current, se.cfs_rq, rq, clock) -
                   BPF_CORE_READ(queue, clock);
    __u64 ran_ns = task->se.exec_start;

    return ran_ns && now_ns > ran_ns ? now_ns - ran_ns : 0;
}

static __always_inline void note_peeked_path(struct task_struct *task, __u32 tid)
{
    const struct path_copy *peek = bpf_map_lookup_elem(&path_copies, &tid);
    struct pt_regs *saved = (void *)bpf_task_pt_regs(task);
    __u16 traits = traits_of(newcomer.syscall);

    if (!peek || !(traits & SYSCALL_TAKES_PATH) || peek->address != path_argument(saved, traits))
        return;
    long size = bpf_probe_read_kernel_str(newcomer.path.components, sizeof(peek->text), peek->text);

    newcomer.waits_on_path = complete_path_argument(task, saved, traits, size, &newcomer.path);
}

static __noinline void note_found_asleep(struct task_struct *task, __u32 run_state)
{
    __u32 tid = newcomer.tid;
    const struct argument_copy *found = bpf_map_lookup_elem(&argument_copies, &tid);
    struct argument_copy peek = {0};

    if (found)
        peek = *found;
    note_sleep(task, &newcomer, run_state, &peek);
    note_peeked_path(task, tid);
    newcomer.slept_before_ns = time_since_it_ran(task);
    /* 6.1 takes whatever is left in r0 for a result, and refuses a pointer to the stack. */
    asm volatile("r0 = 0" ::: "r0");
}

static __always_inline bool adopt(struct task_struct *task, __u64 now_ns)
{
    __u32 pid = visible_pid(task), run_state = task->__state;

    if (!bpf_map_lookup_elem(&attach_pids, &pid) || !may_trace(task))
        return false;
    __builtin_memset(&newcomer, 0, offsetof(struct task_state, path));
    begin_tracing(task, &newcomer, control.iterator.level, now_ns);
    newcomer.exec_pid = pid;
    newcomer.is_on_cpu = is_running(task);
    if (!newcomer.is_on_cpu && run_state != TASK_RUNNING)
        note_found_asleep(task, run_state);
    if (!create_state(task, &newcomer, newcomer.level))
        return false;

    /* So that the call that it is in has a record and a stack when it ends. */
    struct syscall_state *calls = syscalls_of(task);
    if (calls && newcomer.syscall != SYSCALL_NONE && task->__state != TASK_RUNNING &&
        !calls->entered_ns) {
        calls->syscall = (__u32)newcomer.syscall;
        calls->number = (__s32)SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(task));
        calls->entered_ns = now_ns;
    }
    report_thread(task, &newcomer, THREAD_FOUND, 0, now_ns);
    return true;
}

static __noinline void report_sleeper(struct task_struct *task, const struct task_state *state,
                                      __u64 duration_ns, __u64 now_ns)
{
    struct blocked_thread_event *event = reserve_event(sizeof(*event));
    struct file *file = awaited_file(task, state);

    if (WAS_DROPPED(event))
        return;
    event->header = header_for(state, EVENT_BLOCKED_THREAD, now_ns);
    event->duration_ns = duration_ns;
    event->thread_pointer = THREAD_POINTER(task);
    event->registers = registers_in((void *)bpf_task_pt_regs(task));
    event->pid = state->pid;
    event->syscall = state->syscall;
    event->flags = (state->cycle_flags & CYCLE_IOWAIT ? STACK_IOWAIT : 0) |
                   (task->__state & TASK_STOPPED_OR_TRACED ? STACK_STOPPED : 0);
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

    /* Nothing stops the thread meanwhile. If it has moved on, it reports for itself. */
    if (cycle.in_ns > cycle.out_ns || cycle.out_ns >= now_ns || !deserves_report(state, now_ns))
        return;
    bool is_asleep = cycle.woken_ns == now_ns;
    bool wants_stack = state->kernel_stack_for_ns != cycle.out_ns && is_asleep &&
                       deserves_stack(state, now_ns - cycle.out_ns);
    __u64 slept_ns =
        now_ns - cycle.out_ns + (cycle.out_ns == state->born_ns ? state->slept_before_ns : 0);

    if (wants_stack)
        state->kernel_stack_for_ns = cycle.out_ns;
    cycle.flags |= CYCLE_OPEN;
    cycle.wake_context = WAKE_UNKNOWN;
    report_cycle(&cycle, task, state, wants_stack, NULL);
    if (is_asleep && (control.iterator.purpose == ITERATE_TO_REPORT_ALL ||
                      (slept_ns >= SLEEPER_NS && state->sleeper_for_ns != cycle.out_ns))) {
        state->sleeper_for_ns = cycle.out_ns;
        report_sleeper(task, state, slept_ns, now_ns);
    }
}

/*
 * An idle thread is reported each time that its wait has doubled, so hundreds of them cost nothing.
 * Steps are accounted on threads that mark them or on Python's main one, and cannot wait for that.
 */
static __always_inline bool is_report_due(const struct task_state *state, __u64 now_ns)
{
    return control.iterator.purpose == ITERATE_TO_REPORT_ALL || state->is_on_cpu ||
           !state->is_asleep || state->snapshot_for_ns != state->out_ns ||
           now_ns - state->snapshot_ns >= state->snapshot_ns - state->out_ns ||
           state->makes_marks || (state->tid == state->pid && python_of(state));
}

static __always_inline bool report(struct task_struct *task, struct task_state *state, __u64 now_ns)
{
    if (!is_report_due(state, now_ns))
        return false;
    state->snapshot_for_ns = state->out_ns;
    state->snapshot_ns = now_ns;
    if (state->is_on_cpu)
        report_run(state, CYCLE_OPEN, now_ns);
    else if (!is_running(task)) /* else its switch-in was missed, and it is not waiting at all */
        report_open_wait(task, state, now_ns);
    report_syscall_sums(task, state, now_ns);
    report_thread(task, state, THREAD_STATUS, 0, now_ns);
    return true;
}

/* Writes a byte for each task that made events, so that the collector can drain as it goes. */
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
        has_reported = !state && adopt(task, now_ns);
    else if (state && purpose != ITERATE_TO_FOLLOW)
        has_reported = report(task, state, now_ns);
    else if (state && state->tid == control.iterator.tid)
        state->reports_every_cycle = state->makes_marks = true;
    if (has_reported)
        bpf_seq_write(context->meta->seq, &has_reported, sizeof(has_reported));
    return 0;
}
