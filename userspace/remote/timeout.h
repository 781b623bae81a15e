// SPDX-License-Identifier: BSD-2-Clause
/* libevent's timers, for delays that a stranger may have chosen. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

static inline void timeout_set(struct event *timer, uint64_t delay_ns)
{
    evtimer_add(timer, (&(struct timeval){(time_t)min_u64(delay_ns / SECOND, INT32_MAX),
                                          (suseconds_t)(delay_ns % SECOND / MICROSECOND)}));
}
