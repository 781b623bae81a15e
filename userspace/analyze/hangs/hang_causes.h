// SPDX-License-Identifier: BSD-2-Clause
/* The causes of hangs, with the description and the advice for each. */
#pragma once

#include "analyze/window/thread_progress.h"

/*
 * The order matters. The causes before HANG_THREAD name a resource, and an earlier one is more
 * likely to be the root cause.
 */
enum hang_cause {
    HANG_OWNED_LOCK, /* a file lock, or a mutex whose holder is known */
    HANG_STOP,       /* a process is stopped, as by SIGSTOP or a debugger */
    HANG_FULL_PIPE,
    HANG_STORAGE,
    HANG_LOCK, /* a lock whose holder is not known */
    HANG_PEER,
    HANG_IN_FETCH, /* a worker waits for a thread or a future while it makes a batch */
    HANG_SLEEP,
    HANG_THREAD,  /* a wait that names no resource, perhaps for another thread */
    HANG_NOTHING, /* the thread is only idle */
    HANG_GIL,
    /* The remaining causes cannot be identified from a single wait. */
    HANG_INPUT_CPU,
    HANG_INPUT,
    HANG_GPU, /* the thread spins in a CUDA call */
    HANG_CPU, /* the thread spins at one line */
    HANG_POLLING,
    HANG_COLLECTIVE,
    HANG_OTHER_COLLECTIVE, /* the ranks are in different collectives */
    HANG_GPU_KERNEL,
    HANG_GPU_COLLECTIVE,
    HANG_ABSENT_RANK,
    HANG_CAUSES,
};

struct hang_cause_info {
    const char *key;    /* the cause's name in JSON */
    const char *phrase; /* the text that follows the stuck thread's name */
    const char *advice;
};
extern const struct hang_cause_info hang_cause_info[HANG_CAUSES];

/* Classifies a single wait. The result is HANG_GIL or a cause listed before it. */
enum hang_cause hang_cause_of(const struct long_wait *wait);
