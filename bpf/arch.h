// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Everything that differs between x86-64 and arm64. */
#pragma once

#include "kernel_types.h"

#if defined(__TARGET_ARCH_x86)

#define TS_COMPAT 0x2

#define SYSCALL_NUMBER(regs) ((long)(regs)->orig_ax)
#define SYSCALL_ARGUMENT_1(regs) ((regs)->di)
#define SYSCALL_ARGUMENT_2(regs) ((regs)->si)
#define SYSCALL_ARGUMENT_3(regs) ((regs)->dx)
#define PROGRAM_COUNTER(regs) ((regs)->ip)
#define FRAME_POINTER(regs) ((regs)->bp)
#define LINK_REGISTER(regs) 0
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#define PLAIN_CALL_ARGUMENT_1(regs) ((regs)->di)
/*
 * CALL_ARGUMENT_* are for a function that returns a C++ object, whose hidden result pointer takes
 * the first register. PLAIN_CALL_ARGUMENT_1 is for any other function.
 */
#define CALL_ARGUMENT_1(regs) ((regs)->si)
#define CALL_ARGUMENT_3(regs) ((regs)->cx)
#define CALL_ARGUMENT_4(regs) ((regs)->r8)

/* These two arguments are on the stack, above the return address. */
static __always_inline bool read_call_arguments_6_and_7(struct pt_regs *regs, __u64 out[2])
{
    return bpf_probe_read_user(out, 2 * sizeof(*out), (void *)(regs->sp + sizeof(*out))) == 0;
}

static __always_inline bool is_32_bit_syscall(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

/*
 * The preempt count is a per-CPU variable, which BPF can name only on kernels with KALLSYMS_ALL.
 * The run queue is per-CPU too, so the count is found at a fixed distance, `from_rq` bytes, from
 * this CPU's run queue. Returns 0 if it cannot be read.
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

#define SYSCALL_NUMBER(regs) ((long)(regs)->syscallno)
#define SYSCALL_ARGUMENT_1(regs) ((regs)->orig_x0)
#define SYSCALL_ARGUMENT_2(regs) ((regs)->regs[1])
#define SYSCALL_ARGUMENT_3(regs) ((regs)->regs[2])
#define PROGRAM_COUNTER(regs) ((regs)->pc)
#define FRAME_POINTER(regs) ((regs)->regs[29])
#define LINK_REGISTER(regs) ((regs)->regs[30])
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#define PLAIN_CALL_ARGUMENT_1(regs) ((regs)->regs[0])
#define CALL_ARGUMENT_1(regs) ((regs)->regs[0])
#define CALL_ARGUMENT_3(regs) ((regs)->regs[2])
#define CALL_ARGUMENT_4(regs) ((regs)->regs[3])

static __always_inline bool read_call_arguments_6_and_7(struct pt_regs *regs, __u64 out[2])
{
    out[0] = regs->regs[5];
    out[1] = regs->regs[6];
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
