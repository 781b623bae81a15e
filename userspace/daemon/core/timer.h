// SPDX-License-Identifier: BSD-2-Clause
/* libevent's timers, in our unit of time. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

static inline void timer_set(struct event *timer, uint64_t delay_ns)
{
    evtimer_add(timer, (&(struct timeval){(time_t)(delay_ns / SECOND),
                                          (suseconds_t)(delay_ns % SECOND / MICROSECOND)}));
}
