// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Everything that differs between x86-64 and arm64. */
#pragma once

#include "kernel_types.h"

#if defined(__TARGET_ARCH_x86)

#define TS_COMPAT 0x2

#define SYSCALL_NUMBER(saved) ((long)(saved)->orig_ax)
#define SYSCALL_ARGUMENT_1(saved) ((saved)->di)
#define SYSCALL_ARGUMENT_2(saved) ((saved)->si)
#define SYSCALL_ARGUMENT_3(saved) ((saved)->dx)
#define PROGRAM_COUNTER(saved) ((saved)->ip)
#define FRAME_POINTER(saved) ((saved)->bp)
#define LINK_REGISTER(saved) 0
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#define PLAIN_CALL_ARGUMENT_1(saved) ((saved)->di)
/* Of a function that returns an object. A hidden pointer to that takes the first register. */
#define CALL_ARGUMENT_1(saved) ((saved)->si)
#define CALL_ARGUMENT_3(saved) ((saved)->cx)
#define CALL_ARGUMENT_4(saved) ((saved)->r8)

/* These are on the stack, above the return address. */
static __always_inline bool read_call_arguments_6_and_7(struct pt_regs *saved, __u64 out[2])
{
    return bpf_probe_read_user(out, 2 * sizeof(*out), (void *)(saved->sp + sizeof(*out))) == 0;
}

static __always_inline bool is_32_bit_syscall(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

/*
 * The count is a per-CPU variable, which BPF can name only on kernels with KALLSYMS_ALL. This CPU's
 * run queue is another, at a fixed distance. Returns 0 if it cannot be read.
 */
static __always_inline __u32 read_preempt_count(struct task_struct *current, __s64 from_rq)
{
    __u32 count = 0;

    if (from_rq && bpf_core_field_exists(current->se.cfs_rq))
        bpf_probe_read_kernel(&count, sizeof(count),
                              (char *)BPF_CORE_READ(current->se.cfs_rq, rq) + from_rq);
    return count;
}

#else

#define TIF_32BIT 22

#define SYSCALL_NUMBER(saved) ((long)(saved)->syscallno)
#define SYSCALL_ARGUMENT_1(saved) ((saved)->orig_x0)
#define SYSCALL_ARGUMENT_2(saved) ((saved)->regs[1])
#define SYSCALL_ARGUMENT_3(saved) ((saved)->regs[2])
#define PROGRAM_COUNTER(saved) ((saved)->pc)
#define FRAME_POINTER(saved) ((saved)->regs[29])
#define LINK_REGISTER(saved) ((saved)->regs[30])
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#define PLAIN_CALL_ARGUMENT_1(saved) ((saved)->regs[0])
#define CALL_ARGUMENT_1(saved) ((saved)->regs[0])
#define CALL_ARGUMENT_3(saved) ((saved)->regs[2])
#define CALL_ARGUMENT_4(saved) ((saved)->regs[3])

static __always_inline bool read_call_arguments_6_and_7(struct pt_regs *saved, __u64 out[2])
{
    out[0] = saved->regs[5];
    out[1] = saved->regs[6];
    return true;
}

static __always_inline bool is_32_bit_syscall(struct task_struct *task)
{
    return task->thread_info.flags & (1UL << TIF_32BIT);
}

static __always_inline __u32 read_preempt_count(struct task_struct *current, __s64 from_rq)
{
    return (__u32)current->thread_info.preempt_count;
}

#endif
