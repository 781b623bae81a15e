// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Whose tasks may be traced when the daemon records for a user. The rule is ptrace's, and it is
 * applied to the task itself, so it does not matter what has become of a process id.
 */
#pragma once

#include "state.h"

/* Logins and RDMA jobs are given these, and they guard no secret. */
#define HARMLESS_CAPABILITIES                                                                      \
    (1ULL << CAP_IPC_LOCK | 1ULL << CAP_SYS_NICE | 1ULL << CAP_WAKE_ALARM |                        \
     1ULL << CAP_BLOCK_SUSPEND)

static __always_inline bool is_confined(void)
{
    return settings.only_uid != 0;
}

/* Both of the members that this reads have been an array at one time and a word at another. */
static __always_inline __u64 word_at(const void *address)
{
    __u64 word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

static __always_inline bool is_dumpable(struct task_struct *task)
{
    struct task_struct___exec_state *flavour = (void *)task;

    if (bpf_core_field_exists(flavour->exec_state))
        return BPF_CORE_READ(flavour, exec_state, dumpable) == DUMPABLE_BY_OWNER;
    void *memory = BPF_CORE_READ(task, mm);
    __u32 offset = bpf_core_field_exists(struct mm_struct___word, flags)
                       ? bpf_core_field_offset(struct mm_struct___word, flags)
                       : bpf_core_field_offset(struct mm_struct___bitmap, flags);

    return (word_at(memory + offset) & MMF_DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

/* Those that are held in a user namespace of the user's own making are no privilege. */
static __always_inline bool has_capabilities(const struct cred *cred)
{
    __u32 offset = bpf_core_field_exists(struct cred___word, cap_permitted.val)
                       ? bpf_core_field_offset(struct cred___word, cap_permitted.val)
                       : bpf_core_field_offset(struct cred___array, cap_permitted.cap);

    return (word_at((const void *)cred + offset) & ~HARMLESS_CAPABILITIES) &&
           BPF_CORE_READ(cred, user_ns, owner.val) != settings.only_uid;
}

static __noinline bool is_the_users(struct task_struct *task)
{
    const struct cred *cred = BPF_CORE_READ(task, real_cred);
    __u32 uid = settings.only_uid, gid = settings.only_gid;

    return BPF_CORE_READ(cred, uid.val) == uid && BPF_CORE_READ(cred, euid.val) == uid &&
           BPF_CORE_READ(cred, suid.val) == uid && BPF_CORE_READ(cred, gid.val) == gid &&
           BPF_CORE_READ(cred, egid.val) == gid && BPF_CORE_READ(cred, sgid.val) == gid &&
           !has_capabilities(cred) && is_dumpable(task);
}

static __always_inline bool may_trace(struct task_struct *task)
{
    return !is_confined() || is_the_users(task);
}

/* As the one that woke a thread, or took its CPU. */
static __always_inline bool may_name(struct task_struct *task)
{
    return may_trace(task) || (task->flags & PF_KTHREAD);
}
