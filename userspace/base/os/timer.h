// SPDX-License-Identifier: BSD-2-Clause
/* Sets libevent's timers in nanoseconds. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

/* The delay is capped at INT32_MAX seconds, since a client may have chosen it. */
static inline void timer_set(struct event *timer, uint64_t delay_ns)
{
    struct timeval delay = {
        .tv_sec = (time_t)min_u64(delay_ns / SECOND, INT32_MAX),
        .tv_usec = (suseconds_t)(delay_ns % SECOND / MICROSECOND),
    };

    evtimer_add(timer, &delay);
}
