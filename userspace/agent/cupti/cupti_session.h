// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps CUPTI on, and flushes it from a thread of our own, while any recording wants its work. In a
 * process that CUDA injected us into, that thread sleeps in between, until a collector wakes it.
 */
#pragma once

#include "agent/cupti/cupti_control.h"
#include "agent/ring/channel.h"

/*
 * Has the process's own recording take GPU work: from now if the driver is loaded, else from when
 * that injects us. It leaves when its collector says. False, with the reason, if CUPTI failed.
 */
bool cupti_session_join_own(struct ring_header *ring, char detail[CUPTI_DETAIL_BYTES]);

/* Call once that recording is over. */
void cupti_session_forget_own(void);

/* Hands over the last records as the process exits. It may be called more than once. */
void cupti_session_exit(void);
