// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of every thread, from which steps are accounted. It is capped. What the cap drops
 * is counted, and shows as unknown.
 */
#pragma once

#include "analyze/stacks/stacks.h"
#include "analyze/window/pools.h"
#include "analyze/window/waits.h"
#include "base/id_set.h"
#include "model/observer.h"
#include "model/period_set.h"

/* Shorter than this is scheduling noise, a hand-over or a line of a log: not worth explaining. */
#define BRIEF_NS MILLISECOND
/* Between two CPU samples of a running thread, at the sparse rate. */
#define SAMPLE_PERIOD_NS (23 * MILLISECOND)
/* How far from a moment a stack may have been taken and still stand for it. */
#define SAMPLE_REACH_NS (500 * MILLISECOND)
/* Bounds on each search through a thread's past. */
#define SAMPLES_SEARCHED 32
#define INTERVALS_SEARCHED 16384

enum waking {
    WOKEN_UNSEEN,
    WOKEN_BY_THREAD,
    WOKEN_BY_SOFTIRQ,
    WOKEN_BY_INTERRUPT, /* as a rule, its own timeout */
};

struct past_interval {
    struct period period;
    uint8_t state;  /* enum thread_state */
    uint8_t kind;   /* enum wait_kind, if blocked */
    uint8_t waking; /* enum waking, if blocked */
    bool is_throttled : 1;
    bool has_reason : 1;
    uint32_t reason; /* counts its thread's reasons from the first ever, and wraps round */
};

/* Why a thread was not running. Intervals share these, since a storm makes millions alike. */
struct wait_reason {
    const char *syscall;
    const char *resource;       /* if runnable: the cgroup, or else the preemptor's name */
    const struct thread *other; /* the waker or the preemptor; NULL if not one of the job's */
    uint32_t number;            /* if runnable: the quota, or else the preemptor's pid */
};

/* A stack, and what the thread was doing when it was taken. */
struct stack_sample {
    struct period period; /* of the syscall; else an instant */
    const struct stack *python;
    const struct stack *native;
    const char *syscall;
    const char *resource;
    uint8_t flags;
    uint8_t generations;
};

static inline uint64_t sample_distance_ns(const struct stack_sample *sample, uint64_t time_ns)
{
    return sub_sat(sample->period.start_ns, time_ns) + sub_sat(time_ns, sample->period.end_ns);
}

struct wait_sum {
    const char *syscall;
    const char *resource;
    uint64_t blocked_ns;
};

#define THREAD_WAITS 8

/* What was made of a thread's last wait. Its next is often the same. */
struct known_wait {
    const char *syscall;
    const char *resource;
    uint32_t flags;
    uint8_t kind;     /* enum wait_kind */
    bool is_delivery; /* its waker has sent it something */
};

struct file_write {
    uint64_t time_ns;
    uint64_t size_bytes;
};

struct thread_past {
    const struct thread *thread;
    VECTOR(struct past_interval) intervals;
    VECTOR(struct wait_reason) reasons;
    uint32_t reasons_forgotten;
    VECTOR(struct stack_sample) samples;
    VECTOR(struct stack_sample) calls;      /* at the ends of syscalls and faults */
    VECTOR(struct stack_sample) marks;      /* at backward passes and new iterators */
    VECTOR(const struct thread *) children; /* processes, by birth */
    VECTOR(struct wait_sum) waits;          /* its longest, over the whole recording */
    struct period_set gpu_waits;            /* in CUDA's synchronisation calls */
    uint64_t gpu_wait_ns;                   /* the same, over the whole recording */
    VECTOR(uint64_t) jitted_ns;             /* when it called JAX's compiled functions */
    VECTOR(struct file_write) writes;       /* only those slow enough to have a record */
    struct known_wait last_wait;
    uint64_t peer_waits;    /* over the whole recording */
    uint64_t keep_from_ns;  /* if not 0, its past is kept from then, though others' is not */
    uint64_t awaited_ns[2]; /* its running on the critical path, by whether that was for input */
    bool runs_python;
    bool is_listed;
    bool is_in_pool;

    /* Of a process, and only its main thread has them. */
    uint64_t delivered_ns; /* when it first woke a reader in another */
    bool is_loader_worker;
    VECTOR(const struct thread *) pool; /* its threads that have been seen to spin */
};

struct thread_window {
    const struct thread_table *threads;
    VECTOR(struct thread_past *) by_index;
    VECTOR(struct thread_past *) with_past;
    size_t items;
    struct string_pool strings;
    struct stack_table stacks;
    VECTOR(const struct thread *) loaders; /* the main threads of DataLoader workers */
    struct id_set worker_lines; /* where workers have been after delivering a first batch */
    uint64_t dropped_items;     /* by the cap, while steps still needed them */
    uint64_t dropped_names;
};

void thread_window_deinit(struct thread_window *window);

/* Empty for a thread of which nothing is known. */
const struct thread_past *thread_past_of(const struct thread_window *window,
                                         const struct thread *thread);

void thread_window_add_interval(struct thread_window *window, const struct thread *thread,
                                const struct interval *interval);
void thread_window_add_syscall(struct thread_window *window, const struct thread *thread,
                               const struct record *record);
void thread_window_add_gpu_wait(struct thread_window *window, const struct thread *thread,
                                struct period wait);
void thread_window_add_thread(struct thread_window *window, const struct thread *thread);

void thread_window_add_awaited_work(struct thread_window *window, const struct thread *thread,
                                    bool is_input, uint64_t time_ns);

/* The string lasts as long as the window. NULL once there are too many. */
const char *thread_window_intern(struct thread_window *window, const char *text);

struct stack_sample thread_window_add_stack(struct thread_window *window,
                                            const struct thread *thread,
                                            const struct record *record);

void thread_window_keep_from(struct thread_window *window, const struct thread *thread,
                             uint64_t time_ns);

/* Over its cap it forgets more, and first what is before `walked_ns`, which only adds detail. */
void thread_window_forget_before(struct thread_window *window, uint64_t time_ns,
                                 uint64_t walked_ns);

/* Then whoever needs its older part should use that now. */
bool thread_window_is_filling(const struct thread_window *window);
bool thread_window_is_full(const struct thread_window *window);

/* A Python process, or a fork of the job's: not a helper program that is run for its output. */
bool is_worker_process(const struct thread_window *window, const struct thread *leader);

/* Over the whole recording, the longest first. Returns how many. */
size_t longest_waits(const struct thread_past *past, struct wait_sum waits[THREAD_WAITS]);

/* Empty if none is known. It lasts until the window changes. */
static inline const struct wait_reason *reason_for(const struct thread_past *past,
                                                   const struct past_interval *interval)
{
    static const struct wait_reason none;

    return interval->has_reason ? &past->reasons.items[interval->reason - past->reasons_forgotten]
                                : &none;
}

/* How many intervals begin before this time. */
static inline size_t intervals_begun_by(const struct thread_past *past, uint64_t time_ns)
{
    return vector_partition(&past->intervals, interval, interval->period.start_ns < time_ns);
}

/* The stack that was taken as this very wait ended, or NULL. */
const struct stack_sample *sample_of_wait(const struct thread_past *past,
                                          const struct past_interval *wait);

/* Short or repeated waits have stacks only now and then. This is a like one's, or NULL. */
const struct stack_sample *sample_of_similar_wait(const struct thread_past *past,
                                                  const struct past_interval *wait);

/* The nearest CPU sample, or NULL. */
const struct stack_sample *cpu_sample_near(const struct thread_past *past, uint64_t time_ns);

/* Where the thread was at this time, running or not; or NULL. */
const struct stack_sample *sample_near(const struct thread_past *past, uint64_t time_ns);
