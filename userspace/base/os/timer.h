// SPDX-License-Identifier: BSD-2-Clause
/* Sets libevent's timers in nanoseconds. The delay is capped, since a client may have chosen it. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

static inline void timer_set(struct event *timer, uint64_t delay_ns)
{
    struct timeval delay = {
        .tv_sec = (time_t)min_u64(delay_ns / SECOND, INT32_MAX),
        .tv_usec = (suseconds_t)(delay_ns % SECOND / MICROSECOND),
    };

    evtimer_add(timer, &delay);
}
