// SPDX-License-Identifier: BSD-2-Clause
/*
 * Enables and disables CUPTI's activities, any number of times. Only one thread at a time may call
 * these functions. cuptiFinalize is never called: outside an API callback it races with the job's
 * threads.
 */
#pragma once

#include "agent/cupti/cupti_library.h"

#define CUPTI_DETAIL_BYTES (CUPTI_MESSAGE_BYTES + 512)

/*
 * Loads and enables CUPTI, unless it is already enabled. `is_late` says that CUDA is already
 * running. `detail` gets the library's path and version on success, or the error on failure. For
 * `yield_cupti`, see cupti_clients.h.
 */
bool cupti_enable(bool is_late, void (*yield_cupti)(void), char detail[CUPTI_DETAIL_BYTES]);
void cupti_disable(void);

/*
 * Restores CUPTI's defaults and leaves it to another client permanently. CUPTI must already be
 * disabled and flushed.
 */
void cupti_abandon(void);

/* Returns an enum cupti_result. A forced flush loses the end times of running work. */
int cupti_flush(bool is_forced);

/*
 * Flushes CUPTI; call this often while CUPTI is enabled. Returns NULL, or the reason why no more
 * records will come. After a failure, the caller need not call cupti_disable.
 */
const char *cupti_poll(bool is_exiting);

/*
 * Returns the time at which CUPTI went silent, if a client that the hooks missed seems to be
 * receiving our buffers. Otherwise returns 0. This is only a suspicion, and is cleared when CUPTI
 * next requests or returns a buffer.
 */
uint64_t cupti_silent_since_ns(void);

/* Whether CUPTI has been loaded, by this process or by its parent before a fork. */
bool cupti_is_loaded(void);

#define TAKEN_OVER_REASON                                                                          \
    "another profiler in the job, such as torch.profiler, asked for CUPTI and was given it (run "  \
    "without that, or add its trace with stallplane import --into)"
