// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Identifies what a thread that sleeps on a futex is waiting for. */
#pragma once

#include "python.h"
#include "resource.h"

#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define MUTEX_CONTENDED 2          /* the value of a locked pthread mutex that has waiters */
#define SEMAPHORE_SHARED 128       /* `sharing` is this for a process-shared semaphore, else 0 */
#define SEMAPHORE_MAX_WAITERS 4096 /* a higher count means that it is not a semaphore */

/* The layout of glibc's sem_t, which Python's locks use. A condition variable does not match it. */
struct semaphore_layout {
    __u32 value;
    __u32 waiters;
    __u32 sharing;
};

/* The GIL's mutex and condition variable are the only futexes inside _PyRuntime. */
static __always_inline bool is_gil(const struct python_process *python, __u64 address)
{
    return address - python->runtime < python->runtime_bytes;
}

static __always_inline enum resource_kind kind_of_futex(const struct task_state *state,
                                                        struct pt_regs *regs,
                                                        const struct argument_copy *copy)
{
    const struct python_process *python = python_of(state);
    __u64 address = SYSCALL_ARGUMENT_1(regs);
    __u32 command = SYSCALL_ARGUMENT_2(regs) & FUTEX_COMMAND_MASK;
    __u32 expected = SYSCALL_ARGUMENT_3(regs);
    struct semaphore_layout semaphore;

    if (python && is_gil(python, address))
        return RESOURCE_GIL;
    if (command == FUTEX_LOCK_PI || (command == FUTEX_WAIT && expected == MUTEX_CONTENDED))
        return RESOURCE_MUTEX;
    if (command != FUTEX_WAIT_BITSET || expected || address % 8 ||
        !read_first_argument(regs, copy, sizeof(semaphore), &semaphore))
        return RESOURCE_NONE;
    bool is_semaphore =
        semaphore.waiters - 1 < SEMAPHORE_MAX_WAITERS && !(semaphore.sharing & ~SEMAPHORE_SHARED);

    return is_semaphore ? RESOURCE_SEMAPHORE : RESOURCE_NONE;
}
