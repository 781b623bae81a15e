// SPDX-License-Identifier: BSD-2-Clause
/* What may hold a thread up for good, and what to say of each. */
#pragma once

#include "analyze/stillness.h"

/* What a wait is on. Those before ON_THREAD name a resource, the most telling first. */
enum obstacle {
    ON_OWNED_LOCK, /* a file's, or a mutex whose holder is known */
    ON_STOP,
    ON_STORAGE,
    ON_LOCK,
    ON_PEER,
    ON_SLEEP,
    ON_THREAD,
    ON_NOTHING, /* it is idle */
    ON_GIL,
    /* The rest are verdicts on a whole job. */
    ON_INPUT_CPU,
    ON_INPUT,
    ON_GPU,
    ON_CPU,
    OBSTACLES,
};

struct obstacle_words {
    const char *cause;   /* in JSON */
    const char *verdict; /* after the name of the thread that is stuck */
    const char *advice;
};
extern const struct obstacle_words obstacle_words[OBSTACLES];

enum obstacle obstacle_of(const struct long_wait *wait);
