// SPDX-License-Identifier: BSD-2-Clause
/*
 * The categories that a step's time is divided into, and the labels that decide a segment's
 * category. Most categories are causes: reasons why a step can be slow.
 */
#pragma once

#include <stdbool.h>

#include "analyze/stacks/activities.h"

enum category {
    CATEGORY_COMPUTE,
    CATEGORY_GPU_BUSY, /* whatever the host did, the GPU had work */
    CATEGORY_UNKNOWN,
    CATEGORY_HANDOFF, /* passing batches between processes */
    CATEGORY_INPUT,   /* a wait for input whose reason is not known */
    CATEGORY_INPUT_CPU,
    CATEGORY_STORAGE,
    CATEGORY_NETWORK,
    CATEGORY_LOCK,
    CATEGORY_GIL,
    CATEGORY_CPU_QUOTA,
    CATEGORY_CPU_CONTENTION,
    CATEGORY_SLEEP,
    CATEGORY_STOPPED,
    CATEGORY_WORKER_STARTUP,
    CATEGORY_CHECKPOINT,
    CATEGORY_GC,
    CATEGORY_PAGE_FAULTS,
    CATEGORY_COMPILE,
    CATEGORY_EVALUATION,
    CATEGORY_LOGGING,
    CATEGORY_DEBUG,
    CATEGORY_CALL_OVERHEAD,
    CATEGORY_BETWEEN_STEPS,
    CATEGORY_LAUNCH_BOUND,
    CATEGORY_GPU_SYNC,
    CATEGORY_GPU_COPY,
    CATEGORY_GPU_ALLOCATOR,
    CATEGORY_GPU_QUEUED,
    CATEGORY_COLLECTIVE, /* an exchange between ranks, with no compute overlapping it */
    /*
     * No segment has the categories below. They are split off the totals of compute, gpu_busy or
     * collective afterwards.
     */
    CATEGORY_GPU_THROTTLED,
    CATEGORY_GPU_IMBALANCE,
    CATEGORY_GROWTH,
    CATEGORY_SLOW_STEPS,
    CATEGORY_OUTSIDE_MODEL,
    CATEGORY_COMMUNICATION,
    CATEGORY_PIPELINE_BUBBLE,
    CATEGORY_STRAGGLER,
    CATEGORY_COUNT,
};

/* The kinds of data that were available for a loop. */
enum data_source {
    DATA_STEPS = 1 << 0,
    DATA_INPUT = 1 << 1,
    DATA_THREADS = 1 << 2,
    DATA_GPU = 1 << 3,
    DATA_RANKS = 1 << 4,
};

struct category_info {
    const char *key; /* the category's name in JSON and in metrics */
    const char *label;

    /*
     * Only causes have the next four fields. `evidence` is NULL if separate code writes the cause's
     * evidence.
     */
    const char *phrase;      /* completes the sentence "73% of step time ..." */
    const char *evidence;    /* completes "the training thread: ..." */
    const char *evidence_on; /* replaces `evidence` before the name of a resource; may be NULL */
    const char *remedy;      /* used unless the evidence suggests a more specific one */

    struct {
        const char *colour;  /* light enough for dark text to be read on it */
        const char *pattern; /* a name in the page's paints.js, or an SVG path in an 8 by 8 tile */
    } paint;
    unsigned data_sources; /* data_source bits; at least one is needed to detect the category */

    bool is_deliberate;     /* the job chose to spend this time, so it is never a stall */
    bool is_on_gpu;         /* only a GPU timeline can show it */
    bool is_in_collective;  /* it is part of the time in collectives that compute did not overlap */
    bool could_use_workers; /* if this delays input, the remedy also advises using loader workers */
};
extern const struct category_info category_info[CATEGORY_COUNT];

static inline bool is_cause(enum category category)
{
    return category_info[category].phrase != NULL;
}

/*
 * The state of the thread on the critical path. CPU time inside a syscall counts as that syscall's
 * state: a thread that runs inside a file's read() is PATH_FILE_READ.
 */
enum path_state {
    PATH_UNSEEN,  /* nothing was recorded */
    PATH_WAITING, /* the thread waited, and the path could not follow the wait */
    PATH_RUNNING,
    PATH_FILE_READ,
    PATH_FILE_WRITE,
    PATH_PEER, /* waiting for the network or a local server */
    PATH_LOCK,
    PATH_GIL,
    PATH_SLEEP,
    PATH_STOPPED, /* by a signal or a debugger */
    PATH_PAGE_FAULTS,
    PATH_THROTTLED, /* a CPU quota kept the thread from running */
    PATH_PREEMPTED,
    PATH_COLLECTIVE,
    PATH_STATES,
};

/* What the GPU was doing during a segment. */
enum gpu_label {
    GPU_LABEL_NONE, /* no GPU was traced, or the step launched no kernel */
    GPU_LABEL_WORKING,
    GPU_LABEL_COLLECTIVE,
    GPU_LABEL_UNSEEN,       /* too many records were lost */
    GPU_LABEL_QUEUED,       /* idle for a long time, though work has been launched */
    GPU_LABEL_TRANSFERRING, /* copying pinned memory */
    /* Idle while the host is blocked in a CUDA call of this kind. */
    GPU_LABEL_COPYING,
    GPU_LABEL_SYNCING,
    GPU_LABEL_ALLOCATING,
    GPU_LABEL_LOADING,
    GPU_LABEL_IDLE, /* idle, and no CUDA call is the reason */
    /* Idle because an earlier blocking call of this kind kept the host from queueing work. */
    GPU_LABEL_IDLE_AFTER_SYNC,
    GPU_LABEL_IDLE_AFTER_COPY,
    GPU_LABEL_IDLE_AFTER_ALLOCATING,
    GPU_LABEL_IDLE_AFTER_LOADING,
    GPU_LABELS,
};

/* The category that these labels give when the GPU is ignored. */
enum category host_category_of(enum path_state state, enum activity activity);
enum category category_of(enum path_state state, enum activity activity, enum gpu_label gpu);
