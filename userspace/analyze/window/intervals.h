// SPDX-License-Identifier: BSD-2-Clause
/*
 * A thread's past intervals, and a lossless packed form for them that is about a fifth of the size.
 * While a step waits for a batch, any thread may turn out to be the cause of the wait, so every
 * thread's intervals must be kept until the wait ends. Most of them are never read.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/vector.h"

/* What ended a wait. */
enum woken_by {
    WOKEN_UNSEEN,
    WOKEN_BY_THREAD,
    WOKEN_BY_SOFTIRQ,
    WOKEN_BY_INTERRUPT, /* usually the wait's own timeout */
};

struct past_interval {
    struct period period;
    uint8_t state;    /* enum thread_state */
    uint8_t kind;     /* enum wait_kind, if blocked */
    uint8_t woken_by; /* enum woken_by, if blocked */
    bool is_throttled : 1;
    bool has_reason : 1;
    uint32_t reason; /* the number of one of the thread's struct wait_reasons; use wait_reason_of */
};

typedef VECTOR(struct past_interval) interval_list;

struct interval_block {
    uint8_t *bytes;
    size_t size_bytes;
    size_t count;
    struct period period;  /* from the first interval's start to the last one's end */
    uint32_t first_reason; /* the oldest reason that an interval refers to, if has_reasons */
    bool has_reasons;
};

/* A zeroed struct is empty. */
struct packed_intervals {
    VECTOR(struct interval_block) blocks; /* oldest first */
    uint64_t forgotten_ns;                /* unpacking leaves out intervals that ended by then */
};

void packed_intervals_deinit(struct packed_intervals *packed);

/*
 * Moves the first `count` intervals of the list into a new block. None of them may refer to a
 * reason older than `oldest_reason`.
 */
void intervals_pack(interval_list *list, size_t count, uint32_t oldest_reason,
                    struct packed_intervals *packed);

/* Moves all the packed intervals back to the front of the list. */
void intervals_unpack(struct packed_intervals *packed, interval_list *list);

/* Forgets the intervals that ended by this time. Returns the size in bytes of what is left. */
size_t packed_intervals_forget_before(struct packed_intervals *packed, uint64_t time_ns);
