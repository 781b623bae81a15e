// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Takes the stacks of the current thread: Python's, the native one and the kernel's. */
#pragma once

#include "ownership.h"
#include "python.h"
#include "resident.h"
#include "resource.h"

/* A stack costs by its depth, so deep ones are taken less often. That bounds a thread's cost. */
#define SPACING_NS_PER_FRAME 400000
#define IMPORT_NS_PER_FRAME 2500000 /* until its first mark, a framework is mostly importing */
#define LEAST_SPACING_NS 1500000
#define COPY_SPACING_NS 5000000
#define COPY_PIECE_BYTES 4096

struct stack_request {
    __u8 trigger;
    __s16 syscall;
    __u64 time_ns;
    __u64 duration_ns;
    __u64 file;
    __u64 least_spacing_ns;
    bool is_in_tracepoint; /* a CPU sample that cannot tell what it interrupted */
};

static __always_inline bool is_stack_due(const struct task_state *state, enum stack_trigger trigger,
                                         __u64 now_ns)
{
    return now_ns >= state->stack_due_ns[trigger];
}

static __always_inline struct user_registers registers_in(struct pt_regs *saved)
{
    return (struct user_registers){PROGRAM_COUNTER(saved), saved->sp, FRAME_POINTER(saved),
                                   LINK_REGISTER(saved)};
}

/* Page by page, since the stack may end anywhere. */
static __always_inline void copy_stack(struct pt_regs *saved, struct stack_copy *copy)
{
    __u64 sp = saved->sp;

    copy->registers = registers_in(saved);
    copy->size_bytes = 0;
    for (int i = 0; i < PROBE_COPY_BYTES / COPY_PIECE_BYTES; i++) {
        __u64 used = *(volatile __u64 *)&copy->size_bytes;
        __u64 size = COPY_PIECE_BYTES - (sp + used) % COPY_PIECE_BYTES;

        if (used > PROBE_COPY_BYTES ||
            bpf_probe_read_user(copy->bytes + used, size, (void *)(sp + used)))
            return;
        copy->size_bytes = used + size;
    }
}

static __always_inline __u32 stack_size(long result)
{
    return result > 0 ? result : 0;
}

/* A sample that interrupts the kernel outside any syscall is, as a rule, in a page fault. */
static __always_inline struct file *note_kernel_work(struct task_struct *current,
                                                     struct stack_event *event)
{
    struct pt_regs *saved = (void *)bpf_task_pt_regs(current);
    long number = SYSCALL_NUMBER(saved);

    if (number < 0) {
        event->flags |= STACK_IN_FAULT;
        return NULL;
    }
    __u32 syscall = syscall_index(current, number);
    event->syscall = (__s16)syscall;
    return file_of_syscall(current, saved, traits_of(syscall), NULL);
}

static __noinline void write_stack(void *context, struct task_state *state,
                                   const struct stack_request *request, struct stack_event *event)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct file *file = (void *)request->file;
    __u32 kernel_bytes = 0;

    event->header = header_for(state, EVENT_STACK, request->time_ns);
    event->resident = resident_pages_of(current);
    event->duration_ns = request->duration_ns;
    event->pid = state->pid;
    event->syscall = request->syscall;
    event->trigger = request->trigger;
    event->flags = event->generations = event->python_depth = event->lap = 0;
    event->native_bytes = 0;
    event->resource = (struct resource){0};
    if (request->trigger == TRIGGER_CPU && !request->is_in_tracepoint)
        kernel_bytes =
            stack_size(bpf_get_stack(context, event->detail.stack, sizeof(event->detail.stack), 0));
    if (kernel_bytes || (request->is_in_tracepoint &&
                         SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(current)) >= 0))
        file = note_kernel_work(current, event);
    if (file) {
        describe_file(file, &event->resource);
    } else if (request->trigger == TRIGGER_SYSCALL &&
               state->out_ns > request->time_ns - request->duration_ns) {
        event->resource.kind = state->futex_kind;
        __builtin_memcpy(event->resource.address, &state->futex, sizeof(state->futex));
    }
    write_detail(&event->detail, current, file, &event->resource);
    event->detail.stack_bytes = kernel_bytes;

    read_python_stack(state, event);
    __u64 depth = *(volatile __u16 *)&event->python_depth;

    state->stack_due_ns[request->trigger % STACK_TRIGGERS] =
        request->time_ns +
        clamp(depth * (clues_for(state) == CLUES_FEW ? IMPORT_NS_PER_FRAME : SPACING_NS_PER_FRAME),
              request->least_spacing_ns ?: LEAST_SPACING_NS, ~0ULL);
    /* Under Python's frames, the native stack of a wait would only be the interpreter's. */
    if (request->trigger == TRIGGER_CPU || !depth)
        event->native_bytes = stack_size(
            bpf_get_stack(context, event->native, sizeof(event->native), BPF_F_USER_STACK));
    /* 6.1 takes whatever is left in r0 for a result, and refuses a pointer to the stack. */
    asm volatile("r0 = 0" ::: "r0");
}

static __always_inline void report_stack(void *context, const struct stack_request *request)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct task_state *state = state_of(current);
    __u64 began_ns = clock_ns();

    /* Late in an exec, the registers and the memory are already those of the new program. */
    if (!state || !may_trace(current))
        return;
    if (settings.copies_stacks && request->trigger <= TRIGGER_FAULT &&
        began_ns - state->copied_ns >= COPY_SPACING_NS) {
        struct stack_event *event = reserve_event(sizeof(*event) + sizeof(struct stack_copy));

        if (WAS_DROPPED(event))
            return;
        state->copied_ns = began_ns;
        write_stack(context, state, request, event);
        copy_stack((void *)bpf_task_pt_regs(current), (void *)(event + 1));
        submit_event(event);
    } else {
        struct stack_event *event = reserve_event(sizeof(*event));

        if (WAS_DROPPED(event))
            return;
        write_stack(context, state, request, event);
        submit_event(event);
    }
    add_to_counter(SUM_STACK_NS, clock_ns() - began_ns);
}
