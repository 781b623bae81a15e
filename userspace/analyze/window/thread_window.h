// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recent past of every thread, which is used to account for steps. Its size is capped. Data
 * that the cap drops is counted, and that time is reported as unknown.
 */
#pragma once

#include "analyze/stacks/stacks.h"
#include "analyze/window/intervals.h"
#include "analyze/window/pools.h"
#include "analyze/window/waits.h"
#include "base/id_set.h"
#include "model/observer.h"
#include "model/period_set.h"
#include "model/recording.h"

/* Anything shorter is not worth explaining: scheduling noise, a hand-over, or one log line. */
#define BRIEF_NS MILLISECOND
/* The time between two CPU samples of a running thread, at the sparse sampling rate. */
#define SAMPLE_PERIOD_NS (23 * MILLISECOND)
/* A stack can represent a moment that is at most this far from when it was taken. */
#define SAMPLE_REACH_NS (500 * MILLISECOND)
/* Limits on how many items one search through a thread's past examines. */
#define SAMPLES_SEARCHED 32
#define INTERVALS_SEARCHED 16384

/*
 * Why a thread was not running. Intervals share reasons to save memory, because a burst of context
 * switches makes millions of identical ones.
 */
struct wait_reason {
    const char *syscall;
    const char *resource;       /* if runnable: the throttled cgroup or the preemptor's name */
    const struct thread *other; /* the waker or the preemptor; NULL if not one of the job's */
    uint32_t number;            /* if runnable: the CPU quota or the preemptor's pid */
};

/* A stack, and what the thread was doing when it was taken. */
struct stack_sample {
    struct period period; /* the syscall's duration, or an instant if there is no syscall */
    const struct stack *python;
    const struct stack *native;
    const char *syscall;
    const char *resource;
    uint8_t flags;       /* enum stack_flag */
    uint8_t generations; /* the generations that Python's gc was collecting */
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

#define THREAD_WAITS 8 /* how many waits longest_waits returns at most */

/* Caches the classification of a thread's last wait, because the next is often the same. */
struct cached_wait {
    const char *syscall;
    const char *resource;
    uint32_t flags;
    uint8_t kind;     /* enum wait_kind */
    bool is_delivery; /* a wait to receive data on a pipe or a local socket */
};

struct file_write {
    uint64_t time_ns;
    uint64_t size_bytes;
};

struct thread_past {
    const struct thread *thread;
    interval_list intervals;
    struct packed_intervals packed; /* older intervals; thread_past_of unpacks them */
    VECTOR(struct wait_reason) reasons;
    uint32_t reasons_forgotten;             /* the number removed from the front of `reasons` */
    VECTOR(struct stack_sample) samples;    /* stacks taken on a CPU */
    VECTOR(struct stack_sample) calls;      /* stacks taken at the ends of syscalls and faults */
    VECTOR(struct stack_sample) marks;      /* stacks taken at backward passes and new iterators */
    VECTOR(const struct thread *) children; /* processes that it started, oldest first */
    VECTOR(struct wait_sum) waits;          /* its longest waits in the whole recording */
    struct period_set gpu_waits;            /* when it was in CUDA synchronisation calls */
    uint64_t gpu_wait_ns;             /* its total time in such calls in the whole recording */
    VECTOR(uint64_t) jitted_ns;       /* when it called JAX's compiled functions */
    VECTOR(struct file_write) writes; /* only writes slow enough to be recorded */
    struct cached_wait last_wait;
    uint64_t peer_waits;    /* the number of network waits in the whole recording */
    uint64_t keep_from_ns;  /* if not 0, keep this thread's past from this time on */
    uint64_t on_path_ns[2]; /* its CPU time on the critical path, indexed by is_input */
    bool runs_python;
    bool was_read; /* thread_past_of has returned this past since thread_window_pack last ran */
    bool is_listed_with_past; /* this past is in the window's `with_past` */
    bool is_in_pool;          /* the thread is in its process's `pool` */

    /* The fields below describe a process, and are set only on its main thread. */
    uint64_t first_delivery_ns; /* when it first woke a reader in another process */
    bool is_loader_worker;
    VECTOR(const struct thread *) pool; /* its threads that spin; see is_pool_sample */
};

struct thread_window {
    const struct recording *recording;
    const struct thread_table *threads;
    VECTOR(struct thread_past *) by_index;
    VECTOR(struct thread_past *) with_past; /* the threads that have data to trim */
    size_t items; /* the number of intervals, stacks and so on; this is what the cap limits */
    struct string_pool strings;
    struct stack_table stacks;
    VECTOR(const struct thread *) loaders; /* the main threads of DataLoader workers */
    struct id_set worker_lines; /* frame_line_ids that workers ran after their first batch */
    uint64_t dropped_items;     /* items that the cap dropped while steps still needed them */
    uint64_t dropped_names;
};

void thread_window_deinit(struct thread_window *window);

/* Returns an empty past for an unknown thread. */
const struct thread_past *thread_past_of(const struct thread_window *window,
                                         const struct thread *thread);

/* Like thread_past_of, but `intervals` may hold only the last thousand. This unpacks nothing. */
const struct thread_past *thread_recent_past_of(const struct thread_window *window,
                                                const struct thread *thread);

void thread_window_add_interval(struct thread_window *window, const struct thread *thread,
                                const struct interval *interval);
void thread_window_add_syscall(struct thread_window *window, const struct thread *thread,
                               const struct record *record);
void thread_window_add_gpu_wait(struct thread_window *window, const struct thread *thread,
                                struct period wait);
void thread_window_add_thread(struct thread_window *window, const struct thread *thread);

/* Records that the thread ran for `time_ns` on a step's critical path. */
void thread_window_add_awaited_work(struct thread_window *window, const struct thread *thread,
                                    bool is_input, uint64_t time_ns);

/* The result lasts as long as the window. Returns NULL for a new string once `strings` is full. */
const char *thread_window_intern(struct thread_window *window, const char *text);

struct stack_sample thread_window_add_stack(struct thread_window *window,
                                            const struct thread *thread,
                                            const struct record *record);

/*
 * Keeps this thread's past from `time_ns` on, even if other threads' past is forgotten. A time of 0
 * cancels the request.
 */
void thread_window_keep_from(struct thread_window *window, const struct thread *thread,
                             uint64_t time_ns);

/*
 * Forgets everything before `time_ns`. If the window is still near its cap, forgets more. Data from
 * before `walked_ns` is dropped in preference to later data, because the critical paths up to then
 * have been walked.
 */
void thread_window_forget_before(struct thread_window *window, uint64_t time_ns,
                                 uint64_t walked_ns);

/*
 * If the window is large, packs the intervals of each thread whose past was not read since the last
 * call.
 */
void thread_window_pack(struct thread_window *window);

/*
 * "Filling" means large enough that the caller should walk critical paths early, so that older data
 * can be forgotten. "Full" means over the cap.
 */
bool thread_window_is_filling(const struct thread_window *window);
bool thread_window_is_full(const struct thread_window *window);

/*
 * Whether the process could be a worker. True for a Python process, or a fork that has not called
 * exec. False for any other program.
 */
bool is_worker_process(const struct thread_window *window, const struct thread *leader);

/* Copies the thread's longest waits in the whole recording, longest first. Returns how many. */
size_t longest_waits(const struct thread_past *past, struct wait_sum waits[THREAD_WAITS]);

/* Returns an empty reason if none is known. The result is valid until the window changes. */
static inline const struct wait_reason *wait_reason_of(const struct thread_past *past,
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

/* The stack of the syscall or fault that contains this wait, or NULL. */
const struct stack_sample *sample_of_wait(const struct thread_past *past,
                                          const struct past_interval *wait);

/* The stack of a similar wait nearby, or NULL. Short or repeated waits often have no stack. */
const struct stack_sample *sample_of_similar_wait(const struct thread_past *past,
                                                  const struct past_interval *wait);

/* The nearest CPU sample, or NULL. */
const struct stack_sample *cpu_sample_near(const struct thread_past *past, uint64_t time_ns);

/* The stack that best shows where the thread was at this time, running or not. May be NULL. */
const struct stack_sample *sample_near(const struct thread_past *past, uint64_t time_ns);
