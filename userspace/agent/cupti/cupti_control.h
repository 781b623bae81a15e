// SPDX-License-Identifier: BSD-2-Clause
/*
 * Switches CUPTI's activities on and off, any number of times. One thread at a time may call these.
 * cuptiFinalize is never called: outside an API callback it races with the job's threads.
 */
#pragma once

#include "agent/cupti/cupti_library.h"

#define CUPTI_DETAIL_BYTES (CUPTI_MESSAGE_BYTES + 512)

/*
 * `detail` gets the library's path and version, or else what went wrong. It may be on already.
 * `yield_cupti` is as in cupti_clients.h.
 */
bool cupti_enable(bool is_late, void (*yield_cupti)(void), char detail[CUPTI_DETAIL_BYTES]);
void cupti_disable(void);

/* Leaves CUPTI to another client for good, as we found it. It must be off, and flushed. */
void cupti_abandon(void);

/* A forced flush gives up on the work that is still running. Returns an enum cupti_result. */
int cupti_flush(bool is_forced);

/*
 * Call often while it is on: flushes it. Returns NULL, or why no more records will come, in which
 * case it needs no switching off.
 */
const char *cupti_poll(bool is_exiting);

/*
 * Since when our buffers seem to have gone to a client whose arrival we did not see; or 0. It is
 * only a suspicion, and ends if one comes back.
 */
uint64_t cupti_silent_since_ns(void);

/* Whether it has been loaded, here or before a fork. */
bool cupti_is_loaded(void);

#define TAKEN_OVER_REASON                                                                          \
    "another profiler in the job, such as torch.profiler, asked for CUPTI and was given it (run "  \
    "without that, or add its trace with stallplane import --into)"
