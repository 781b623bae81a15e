// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Takes the stacks of the current thread: Python's, the native one and the kernel's. */
#pragma once

#include "ownership.h"
#include "python.h"
#include "resource.h"
#include "rss.h"

/*
 * A stack's cost grows with its depth, so deep stacks are taken less often. That bounds the cost
 * per thread.
 */
#define SPARSE_NS_PER_FRAME 400000
#define DENSE_NS_PER_FRAME 100000
#define STEP_FUNCTION_NS_PER_FRAME 20000
/* The time between the samples of a sparsely sampled thread while the timer is dense. */
#define SPARSE_SPACING_NS 23000000
#define MIN_SPACING_NS 1500000  /* between stacks, unless the request sets its own */
#define COPY_SPACING_NS 5000000 /* between a thread's copies of its user stack */
#define COPY_PIECE_BYTES 4096

/*
 * What report_stack is asked to take. A global function reads this struct from the BPF stack, where
 * verifiers before 5.15.163 refuse padding.
 */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
struct stack_request {
    __u64 time_ns;
    __u64 duration_ns;
    __u64 file;           /* the struct file * behind the syscall or fault, or 0 */
    __u64 min_spacing_ns; /* until the next stack with this trigger; 0 for MIN_SPACING_NS */
    __s32 syscall;
    __u16 trigger;
    __u16 is_in_tracepoint; /* set for on_timer's samples, which have no kernel stack */
};
#pragma GCC diagnostic pop

static __always_inline bool is_stack_due(const struct task_state *state, enum stack_trigger trigger,
                                         __u64 now_ns)
{
    return now_ns >= state->stack_due_ns[trigger];
}

static __always_inline struct user_registers registers_in(struct pt_regs *regs)
{
    return (struct user_registers){
        .pc = PROGRAM_COUNTER(regs),
        .sp = regs->sp,
        .fp = FRAME_POINTER(regs),
        .link = LINK_REGISTER(regs),
    };
}

/* Copies the user stack page by page, because it may end at any page. */
VERIFIED_ONCE int copy_stack(struct stack_copy *copy)
{
    if (!copy)
        return 0;
    struct pt_regs *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 sp = regs->sp;

    copy->registers = registers_in(regs);
    copy->size_bytes = 0;
    for (int i = 0; i < PROBE_COPY_BYTES / COPY_PIECE_BYTES; i++) {
        __u64 used = *(volatile __u64 *)&copy->size_bytes;
        __u64 size = COPY_PIECE_BYTES - (sp + used) % COPY_PIECE_BYTES;

        if (used > PROBE_COPY_BYTES ||
            bpf_probe_read_user(copy->bytes + used, size, (void *)(sp + used)))
            break;
        copy->size_bytes = used + size;
    }
    return 0;
}

static __always_inline __u32 stack_size(long result)
{
    return result > 0 ? result : 0;
}

/*
 * Sets the syscall of a sample that interrupted the kernel, and returns its file or NULL. A sample
 * outside any syscall is usually in a page fault.
 */
static __always_inline struct file *describe_kernel_work(struct task_struct *current,
                                                         struct stack_event *event)
{
    struct pt_regs *regs = (void *)bpf_task_pt_regs(current);
    long number = SYSCALL_NUMBER(regs);

    if (number < 0) {
        event->flags |= STACK_IN_FAULT;
        return NULL;
    }
    __u32 syscall = syscall_index(current, number);
    event->syscall = (__s16)syscall;
    return file_of_syscall(current, regs, traits_of(syscall), NULL);
}

/* The minimum time from this stack to the next. */
static __always_inline __u64 spacing_after(const struct python_walk *walk, bool is_dense)
{
    __u64 depth = walk->depth;

    if (control.has_step_function)
        return depth * STEP_FUNCTION_NS_PER_FRAME;
    if (walk->is_importing)
        return clamp(depth * SPARSE_NS_PER_FRAME, SPARSE_SPACING_NS, ~0ULL);
    if (is_dense && !control.has_many_jobs)
        return depth * DENSE_NS_PER_FRAME;
    return depth * SPARSE_NS_PER_FRAME;
}

/* Fills in all but the user stacks. The event already holds `kernel_bytes` of kernel stack. */
VERIFIED_ONCE int write_kernel_fields(struct task_state *state, const struct stack_request *request,
                                      struct stack_event *event, __u32 kernel_bytes)
{
    if (!state)
        return 0;
    if (!request)
        return 0;
    if (!event)
        return 0;
    struct task_struct *current = bpf_get_current_task_btf();
    struct file *file = (void *)request->file;

    event->header = make_header(state, EVENT_STACK, request->time_ns);
    event->resident = resident_pages_of(current);
    event->duration_ns = request->duration_ns;
    event->pid = state->pid;
    event->syscall = (__s16)request->syscall;
    event->trigger = request->trigger;
    event->flags = event->generations = 0;
    event->native_bytes = 0;
    event->resource = (struct resource){0};
    if (kernel_bytes || (request->is_in_tracepoint &&
                         SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(current)) >= 0))
        file = describe_kernel_work(current, event);
    if (file) {
        describe_file(file, &event->resource);
    } else if (request->trigger == TRIGGER_SYSCALL &&
               state->out_ns > request->time_ns - request->duration_ns) {
        event->resource.kind = state->futex_kind;
        __builtin_memcpy(event->resource.address, &state->futex, sizeof(state->futex));
    }
    write_detail(&event->detail, current, file, &event->resource);
    __u16 traits = event->syscall == SYSCALL_NONE ? 0 : traits_of(event->syscall);

    if (!file && has_path_without_file(state, traits))
        write_path_without_file(state, traits, &event->resource, &event->detail.path);
    event->detail.stack_bytes = kernel_bytes;
    return 0;
}

/* Sets when the thread's next stack is due, and flags a sample that is in the garbage collector. */
VERIFIED_ONCE int finish_python_stack(const struct python_process *python, struct task_state *state,
                                      struct stack_event *event, __u64 min_spacing_ns,
                                      bool is_dense)
{
    if (!state)
        return 0;
    if (!event)
        return 0;
    __u64 spacing_ns = spacing_after(&event->python, is_dense);

    spacing_ns = clamp(spacing_ns, min_spacing_ns ?: MIN_SPACING_NS, ~0ULL);
    state->stack_due_ns[event->trigger % STACK_TRIGGERS] = event->header.time_ns + spacing_ns;
    if (event->trigger != TRIGGER_CPU)
        return 0;
    state->sample_spacing_ns = spacing_ns;
    if (python && event->python.depth)
        describe_gc(python, state->python_thread, event);
    return 0;
}

VERIFIED_ONCE int current_belongs_to_user(void)
{
    return belongs_to_user(bpf_get_current_task_btf());
}

/* Sends a stack event for the current thread. `context` is the BPF program's. */
static __always_inline void report_stack(void *context, const struct stack_request *request)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct task_state *state = state_of(current);
    __u64 began_ns = clock_ns();

    /*
     * Check the owner again: late in an exec, the registers and the memory are already those of the
     * new program, which the user may not be allowed to trace.
     */
    if (!state || (traces_only_user() && !current_belongs_to_user()))
        return;
    /*
     * Choose the ring by thread to keep its stacks in order: the collector compares each with the
     * previous one.
     */
    void *ring = ring_for(state->tid);

    if (!ring)
        return;
    const struct python_process *python = python_of(state);
    __u64 frame = innermost_frame(python, state);
    __u64 blocks = python ? count_frame_blocks(python, frame) : 1;
    __u64 copy_bytes = 0;

    /* Only CPU samples, syscalls and faults get a copy of the user stack. */
    if (settings.copies_stacks && request->trigger <= TRIGGER_FAULT &&
        began_ns - state->copied_ns >= COPY_SPACING_NS)
        copy_bytes = sizeof(struct stack_copy);
    struct stack_event *event = bpf_ringbuf_reserve(
        ring, sizeof(*event) + blocks * sizeof(struct frame_block) + copy_bytes, 0);

    if (WAS_DROPPED(event))
        return;
    struct frame_block *frames = (void *)(event + 1);
    __u32 kernel_bytes = 0;

    if (request->trigger == TRIGGER_CPU && !request->is_in_tracepoint)
        kernel_bytes =
            stack_size(bpf_get_stack(context, event->detail.stack, sizeof(event->detail.stack), 0));
    write_kernel_fields(state, request, event, kernel_bytes);
    event->frame_blocks = blocks;
    bool is_dense = sampling_of(state) == SAMPLING_DENSE;

    begin_walk(&event->python, is_dense);
    for (__u64 i = 0; i < blocks && frame; i++)
        frame = read_frame_block(python, frame, &event->python, &frames[i]);
    event->python.is_cut = frame != 0;
    finish_python_stack(python, state, event, request->min_spacing_ns, is_dense);
    /* For a wait in Python code, the native stack would show only the interpreter. */
    if (request->trigger == TRIGGER_CPU || !event->python.depth)
        event->native_bytes = stack_size(
            bpf_get_stack(context, event->native, sizeof(event->native), BPF_F_USER_STACK));
    if (copy_bytes) {
        state->copied_ns = began_ns;
        copy_stack((void *)&frames[blocks]);
    }
    submit_event(event);
    wake_collector(ring, PROBE_WAKE_BYTES);
    add_to_counter(SUM_STACK_NS, clock_ns() - began_ns);
}
