// SPDX-License-Identifier: BSD-2-Clause
/* What may hold a thread up for good, and what to say of each. */
#pragma once

#include "analyze/window/thread_progress.h"

/* What a wait is on. Those before HANG_THREAD name a resource, the most telling first. */
enum hang_cause {
    HANG_OWNED_LOCK, /* a file's, or a mutex whose holder is known */
    HANG_STOP,
    HANG_FULL_PIPE,
    HANG_STORAGE,
    HANG_LOCK,
    HANG_PEER,
    HANG_IN_FETCH, /* a worker waits for a thread or a future, amid making a batch */
    HANG_SLEEP,
    HANG_THREAD,
    HANG_NOTHING, /* it is idle */
    HANG_GIL,
    /* The rest take more than one wait to tell. */
    HANG_INPUT_CPU,
    HANG_INPUT,
    HANG_GPU,
    HANG_CPU,
    HANG_POLLING,
    HANG_COLLECTIVE,
    HANG_OTHER_COLLECTIVE,
    HANG_GPU_KERNEL,
    HANG_GPU_COLLECTIVE,
    HANG_ABSENT_RANK,
    HANG_CAUSES,
};

struct hang_cause_info {
    const char *key;    /* in JSON */
    const char *phrase; /* after the name of the thread that is stuck */
    const char *advice;
};
extern const struct hang_cause_info hang_cause_info[HANG_CAUSES];

enum hang_cause hang_cause_of(const struct long_wait *wait);
