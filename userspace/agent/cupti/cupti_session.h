// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps CUPTI enabled, and flushes it from a dedicated thread, while any recording wants GPU data.
 * If CUDA injected the agent, the thread sleeps between recordings until a collector activates it.
 */
#pragma once

#include "agent/cupti/cupti_control.h"
#include "agent/ring/channel.h"

/*
 * Adds GPU tracing to the process's own recording: immediately if the driver is loaded, otherwise
 * when the driver injects the agent. Tracing ends when the collector requests it. Returns false,
 * with the reason in `detail`, if CUPTI failed.
 */
bool cupti_session_join_own(struct ring_header *ring, char detail[CUPTI_DETAIL_BYTES]);

/* Call this after the process's own recording has ended. */
void cupti_session_forget_own(void);

/* Flushes the last records as the process exits. Calling this more than once is safe. */
void cupti_session_exit(void);
