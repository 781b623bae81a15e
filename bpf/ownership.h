// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Decides which tasks may be traced when the daemon records for a user. The rule is that of ptrace.
 * The probes check the task itself, so the reuse of a process id cannot defeat the rule.
 */
#pragma once

#include "state.h"

static __always_inline bool traces_only_user(void)
{
    return settings.traces_only_user;
}

/*
 * Reads mm_struct's `flags` or cred's `cap_permitted`. Each is an array in some kernels and a word
 * in others.
 */
static __always_inline __u64 read_kernel_u64(const void *address)
{
    __u64 word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

static __always_inline bool is_dumpable(struct task_struct *task)
{
    struct task_struct___exec_state *variant = (void *)task;

    if (bpf_core_field_exists(variant->exec_state))
        return BPF_CORE_READ(variant, exec_state, dumpable) == DUMPABLE_BY_OWNER;
    void *memory = BPF_CORE_READ(task, mm);
    __u32 offset = bpf_core_field_exists(struct mm_struct___word, flags)
                       ? bpf_core_field_offset(struct mm_struct___word, flags)
                       : bpf_core_field_offset(struct mm_struct___bitmap, flags);

    return (read_kernel_u64(memory + offset) & MMF_DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

/* Capabilities in a user namespace that the user created are not a privilege, and do not count. */
static __always_inline bool has_capabilities(const struct cred *cred)
{
    __u32 offset = bpf_core_field_exists(struct cred___word, cap_permitted.val)
                       ? bpf_core_field_offset(struct cred___word, cap_permitted.val)
                       : bpf_core_field_offset(struct cred___array, cap_permitted.cap);

    return (read_kernel_u64((const void *)cred + offset) & ~HARMLESS_CAPABILITIES) &&
           BPF_CORE_READ(cred, user_ns, owner.val) != settings.user_uid;
}

static __noinline bool belongs_to_user(struct task_struct *task)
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
    return !traces_only_user() || belongs_to_user(task);
}

/*
 * Whether a task may be named as a waker or a preemptor. A sudoer's job may include processes that
 * run as root, so those are named if they are traced.
 */
static __always_inline bool may_name(struct task_struct *task)
{
    if (!settings.user_uid || (task->flags & PF_KTHREAD))
        return true;
    __u32 uid = BPF_CORE_READ(task, real_cred, uid.val);

    if (uid == UNUSED_ID) /* the collector: its time must not be blamed on another user */
        return true;
    if (traces_only_user())
        return belongs_to_user(task);
    return uid == settings.user_uid || state_of(task);
}
