// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds why a runnable thread had to wait for a CPU: a cgroup's quota, or a preemptor. Throttling
 * looks like preemption, and the kernel's flags for throttling differ between versions, so
 * throttling is measured with the run queue's clock of throttled time. The scheduler's groups are
 * the same under cgroup v1 and v2.
 */
#pragma once

#include "ownership.h"

#define CGROUP_MAX_DEPTH 12
#define CGROUP_NAME_BYTES 128
#define NO_QUOTA (~0ULL)

static __always_inline void save_throttle_clock(struct task_struct *task, struct task_state *state)
{
    if (!bpf_core_field_exists(task->se.cfs_rq))
        return;
    struct cfs_rq *queue = task->se.cfs_rq;

    state->run_queue = (__u64)queue;
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
        state->throttled_ns = queue->throttled_clock_pelt_time;
    else if (bpf_core_field_exists(queue->throttled_clock_task_time))
        state->throttled_ns = queue->throttled_clock_task_time;
}

/*
 * The time for which the task's run queue has been throttled since the task's switch-out. This
 * reads the queue that the task left, even if the task has migrated.
 */
static __always_inline __u64 throttled_since_switch_out(struct task_struct *task,
                                                        const struct task_state *state)
{
    struct cfs_rq *queue = (void *)state->run_queue;
    __u64 throttled_ns = 0;

    /*
     * If the task has changed cgroups, the queue may have been freed and reused for another user's
     * data.
     */
    if (traces_only_user() && bpf_core_field_exists(queue->tg) &&
        BPF_CORE_READ(queue, tg) != BPF_CORE_READ(task, sched_task_group))
        return 0;
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
        throttled_ns = BPF_CORE_READ(queue, throttled_clock_pelt_time);
    else if (bpf_core_field_exists(queue->throttled_clock_task_time))
        throttled_ns = BPF_CORE_READ(queue, throttled_clock_task_time);
    return throttled_ns > state->throttled_ns ? throttled_ns - state->throttled_ns : 0;
}

/* Finds the tightest quota among the task's cgroup and its ancestors, and that cgroup's path. */
static __noinline void describe_quota(struct task_struct *task, struct cpu_delay *delay)
{
    struct task_group *group = BPF_CORE_READ(task, sched_task_group);

    for (int depth = 0; depth < CGROUP_MAX_DEPTH; depth++) {
        struct task_group *parent = BPF_CORE_READ(group, parent);
        __u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
        __u64 period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
        __u32 tightest = *(volatile __u32 *)&delay->quota_millicpus;

        if (!parent)
            return;
        /* `tightest` is 0 until a quota is found, so `tightest - 1` wraps and any quota wins. */
        if (quota_ns != NO_QUOTA && period_ns && quota_ns * 1000 / period_ns <= tightest - 1) {
            delay->quota_millicpus = quota_ns * 1000 / period_ns;
            delay->cgroup_bytes = 0;
        }
        /* Read the length back from the event, so that the verifier does not track every length. */
        __u64 used = *(volatile __u32 *)&delay->cgroup_bytes;
        if (used > PROBE_CGROUP_BYTES - CGROUP_NAME_BYTES)
            return;
        long size = bpf_probe_read_kernel_str(delay->cgroup + used, CGROUP_NAME_BYTES,
                                              BPF_CORE_READ(group, css.cgroup, kn, name));
        if (size > 0)
            delay->cgroup_bytes = used + size;
        group = parent;
    }
}

#define PREEMPTOR_MEMORY_NS 1000000000 /* how long an earlier preemptor may still be blamed */

/*
 * Kernel threads such as rcu_preempt run for microseconds, and the scheduler then picks again. Such
 * a thread is the last to leave the CPU, but it did not cause the wait.
 */
static __always_inline bool is_brief_kernel_thread(struct task_struct *preemptor, __u64 runnable_ns)
{
    return (preemptor->flags & PF_KTHREAD) &&
           preemptor->se.sum_exec_runtime - preemptor->se.prev_sum_exec_runtime < runnable_ns / 2;
}

static __always_inline void remember_preemptor(struct task_state *state,
                                               struct task_struct *preemptor)
{
    state->preemptor.seen_ns = state->out_ns;
    if (!may_name(preemptor)) {
        state->preemptor.pid = state->preemptor.tid = 0;
        __builtin_memcpy(state->preemptor.name, OTHER_USER_NAME, sizeof(OTHER_USER_NAME));
    } else {
        state->preemptor.pid = visible_pid(preemptor);
        state->preemptor.tid = visible_tid(preemptor);
        bpf_core_read(state->preemptor.name, sizeof(state->preemptor.name), &preemptor->comm);
    }
}

static __always_inline void describe_delay(struct task_struct *task, struct task_state *state,
                                           struct task_struct *preemptor, __u64 runnable_ns,
                                           struct cpu_delay *delay)
{
    struct task_group *group = NULL;

    /* The throttle clock also runs while the task sleeps, so cap it at the runnable time. */
    delay->throttled_ns = clamp(throttled_since_switch_out(task, state), 0, runnable_ns);
    delay->quota_millicpus = delay->cgroup_bytes = 0;
    if (delay->throttled_ns && bpf_core_field_exists(group->cfs_bandwidth.quota))
        describe_quota(task, delay);
    if (!preemptor || !preemptor->pid)
        return;
    if (!is_brief_kernel_thread(preemptor, runnable_ns))
        remember_preemptor(state, preemptor);
    else if (state->out_ns - state->preemptor.seen_ns > PREEMPTOR_MEMORY_NS)
        return;
    delay->preemptor_pid = state->preemptor.pid;
    delay->preemptor_tid = state->preemptor.tid;
    __builtin_memcpy(delay->preemptor, state->preemptor.name, sizeof(delay->preemptor));
}
