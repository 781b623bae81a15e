// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What every probe shares: settings, per-task state, loss counters and the rings. */
#pragma once

#include "arch.h"
#include "formats/probe_events.h"

const volatile struct probe_settings settings SEC(".rodata.settings");
volatile struct probe_control control SEC(".data.control");

#define STACK_TRIGGERS 8 /* more than any enum stack_trigger */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

/*
 * Marks a global function. The verifier checks a global function only once per program, whereas it
 * checks a static function again at every call and in every state. The verifier assumes that a
 * global function's pointer arguments may be NULL, so the function must test each of them.
 */
#define VERIFIED_ONCE __noinline

/* Kept in task storage. A task is traced if and only if it has this state. */
struct task_state {
    __u32 tid;
    __u8 level;
    bool reports_every_cycle;
    bool is_kernel_thread; /* if so, only its time totals are reported */
    bool makes_marks;
    __u8 thread_sampling; /* enum sampling_mode, chosen by this thread's marks */

    /* The last task that kept this thread off a CPU. */
    struct {
        __u64 seen_ns;
        __u32 pid, tid;
        char name[16];
    } preemptor;

    /* The current cycle. */
    bool is_on_cpu;
    bool is_asleep; /* it left the CPU to wait, and was not preempted */
    __u8 cycle_flags;
    __u8 wake_context;
    __u16 cpu;
    __s16 syscall;
    __u32 waker_tid;
    __u32 pid;
    __u64 in_ns;  /* its last switch-in */
    __u64 out_ns; /* its last switch-out */
    __u64 woken_ns;
    __u64 file;         /* a struct file *, valid while the blocked syscall holds it */
    __u64 cpu_clock_ns; /* at the last switch-out */
    __u64 run_queue;    /* its cgroup's cfs_rq at the last switch-out */
    __u64 throttled_ns; /* that queue's throttled time at the last switch-out */
    __u64 futex;        /* the user address of the futex that it waits on */
    __u32 futex_kind;   /* enum resource_kind */
    __u32 fd;           /* the descriptor of `file` */

    /* The process whose exec loaded this task's program: the task's own process, or an ancestor. */
    __u32 exec_pid;
    __u64 python_thread;                /* user address of its PyThreadState, as last found */
    __u64 python_search_due_ns;         /* when all PyThreadStates may next be searched */
    __u64 copied_ns;                    /* when its user stack was last copied */
    __u64 stack_due_ns[STACK_TRIGGERS]; /* earliest time of the next stack, by trigger */
    /* Limits the rate of stacks for each JIT-compiled function. Indexed by a hash of `function`. */
    struct {
        __u64 function;
        __u64 until_ns;
        __u64 stacks_left;
    } jit_limits[8];
    __u64 unsampled_ns;      /* CPU time since its last CPU sample */
    __u64 sample_spacing_ns; /* the next CPU sample is taken when unsampled_ns reaches this */
    __u64 marked_ns;         /* time of its last JAX call, backward pass or tf.data fetch */

    __u64 on_cpu_ns;
    __u64 runnable_ns;
    __u64 blocked_ns;
    __u64 switches;

    __u64 born_ns; /* when tracing of `tid` began: at a fork, an attach or a non-leader's exec */
    __u64 born_cpu_clock_ns;
    __u64 slept_before_ns; /* how long it had been asleep when we attached */

    /*
     * These keep the task iterator from repeating itself during one wait. Each *_for_ns field holds
     * the out_ns of the last wait for which the iterator sent a report, a kernel stack or a user
     * stack, respectively.
     */
    __u64 reported_for_ns;
    __u64 kernel_stack_for_ns;
    __u64 user_stack_for_ns;
    __u64 reported_ns; /* when the iterator last reported this task */

    __u64 cuda_wait_ns;            /* when the current CUDA call began */
    __u64 end_of_sequence_address; /* user address of a tf.data fetch's end_of_sequence result */
    __u32 range_depth;             /* how many PyTorch ranges have begun and not ended */
    __u32 fetch_depth;             /* range depth of the current DataLoader fetch, or 0 */

    bool waits_on_path;        /* the current sleep is on `path`, and not on `file` */
    bool has_closed_file_path; /* `path` names the file of the thread's latest close() */
    struct path_text path;     /* last, because it need not be zeroed */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct task_state);
} task_states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SUM_STACK_NS + 1);
    __type(key, __u32);
    __type(value, __u64);
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, PROBE_MAX_RINGS);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 1 << 16); /* only a template: the collector makes the rings */
        });
} rings SEC(".maps");

/* CLOCK_MONOTONIC in the tracer's time namespace. bpf_ktime_get_ns ignores time namespaces. */
static __always_inline __u64 clock_ns(void)
{
    return bpf_ktime_get_ns() + settings.clock_offset_ns;
}

/* NULL if the task is not traced. */
static __always_inline struct task_state *state_of(struct task_struct *task)
{
    return bpf_task_storage_get(&task_states, task, NULL, 0);
}

static __always_inline void add_to_counter(__u32 counter, __u64 amount)
{
    __u64 *value = bpf_map_lookup_elem(&counters, &counter);

    if (value)
        __sync_fetch_and_add(value, amount);
}

static __always_inline void increment_counter(__u32 counter)
{
    add_to_counter(counter, 1);
}

static __always_inline __u64 clamp(__u64 value, __u64 low, __u64 high)
{
    if (value < low)
        return low;
    return value > high ? high : value;
}

static __always_inline void *ring_for(__u32 key)
{
    __u32 index = key & settings.ring_mask;

    return bpf_map_lookup_elem(&rings, &index);
}

static __always_inline void *current_cpu_ring(void)
{
    return ring_for(bpf_get_smp_processor_id());
}

/* `size` must be a constant. The memory is not zeroed. */
static __always_inline void *reserve_event(__u64 size)
{
    void *ring = current_cpu_ring();

    return ring ? bpf_ringbuf_reserve(ring, size, 0) : NULL;
}

/*
 * If reserve_event failed, counts the loss and evaluates to true. Test the pointer nowhere else:
 * the verifier of Linux 6.1 forgets that the pointer is not NULL, so after a second test it reports
 * a leak.
 */
#define WAS_DROPPED(event) (!(event) && (increment_counter(COUNT_RING_FULL), true))

/*
 * Does not wake the collector: that would cost ten times as much as the event, and preempt the job.
 */
static __always_inline void submit_event(void *event)
{
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

/*
 * The collector sleeps while there are few events. This wakes it if the ring holds at least
 * `min_backlog_bytes`.
 */
static __always_inline void wake_collector(void *ring, __u64 min_backlog_bytes)
{
    if (ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= min_backlog_bytes) {
        struct event_header *event = bpf_ringbuf_reserve(ring, sizeof(*event), 0);

        if (event)
            bpf_ringbuf_discard(event, BPF_RB_FORCE_WAKEUP);
    }
}

static __always_inline struct event_header make_header(const struct task_state *state, __u16 kind,
                                                       __u64 now_ns)
{
    return (struct event_header){.time_ns = now_ns, .tid = state->tid, .kind = kind};
}

/* The number that the tracer's PID namespace has for `pid`, or 0. */
static __noinline __u32 id_in_tracer_namespace(struct pid *pid)
{
    __u32 depth = BPF_CORE_READ(pid, level);
    struct upid *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);

    for (__u32 i = 0; i <= MAX_PID_NAMESPACE_DEPTH && i <= depth; i++) {
        struct upid *upid = (void *)numbers + (__u64)i * bpf_core_type_size(struct upid);

        if (!settings.pid_namespace || BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

/* These two return ids in the tracer's PID namespace, or 0 for a task outside it. */
static __always_inline __u32 visible_tid(struct task_struct *task)
{
    return settings.pid_namespace ? id_in_tracer_namespace(BPF_CORE_READ(task, thread_pid))
                                  : task->pid;
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return settings.pid_namespace
               ? id_in_tracer_namespace(BPF_CORE_READ(task, group_leader, thread_pid))
               : task->tgid;
}

static __always_inline __u32 syscall_index(struct task_struct *task, long number)
{
    if ((unsigned long)number >= SYSCALL_OTHER || is_32_bit_syscall(task))
        return SYSCALL_OTHER;
    return number;
}

static __always_inline __u16 traits_of(__u32 syscall)
{
    return settings.syscall_traits[syscall & (SYSCALL_LIMIT - 1)];
}
