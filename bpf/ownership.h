// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Whose tasks may be traced when the daemon records for a user. The rule is ptrace's, and it is
 * applied to the task itself, so it does not matter what has become of a process id.
 */
#pragma once

#include "state.h"

static __always_inline bool traces_only_user(void)
{
    return settings.traces_only_user;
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
           BPF_CORE_READ(cred, user_ns, owner.val) != settings.user_uid;
}

static __noinline bool is_the_users(struct task_struct *task)
{
    const struct cred *cred = BPF_CORE_READ(task, real_cred);
    __u32 uid = settings.user_uid, gid = settings.user_gid;

    return BPF_CORE_READ(cred, uid.val) == uid && BPF_CORE_READ(cred, euid.val) == uid &&
           BPF_CORE_READ(cred, suid.val) == uid && BPF_CORE_READ(cred, gid.val) == gid &&
           BPF_CORE_READ(cred, egid.val) == gid && BPF_CORE_READ(cred, sgid.val) == gid &&
           !has_capabilities(cred) && is_dumpable(task);
}

static __always_inline bool may_trace(struct task_struct *task)
{
    return !traces_only_user() || is_the_users(task);
}

/* As the one that woke a thread, or took its CPU. A sudoer's job may have parts that are root's. */
static __always_inline bool may_name(struct task_struct *task)
{
    if (!settings.user_uid || (task->flags & PF_KTHREAD))
        return true;
    __u32 uid = BPF_CORE_READ(task, real_cred, uid.val);

    if (uid == UNUSED_ID) /* time lost to the tracer is not to be blamed on a neighbour */
        return true;
    return traces_only_user() ? is_the_users(task) : uid == settings.user_uid || state_of(task);
}
