// SPDX-License-Identifier: BSD-2-Clause
/*
 * Switches CUPTI's activities on and off, any number of times. One thread at a time may call these.
 * cuptiFinalize is never called: outside an API callback it races with the job's threads.
 */
#pragma once

#include "agent/cupti_library.h"

#define CUPTI_DETAIL_BYTES (CUPTI_NOTE_BYTES + 256)

/* `detail` gets the library's path, or else what went wrong. Does nothing more if it is on. */
bool cupti_switch_on(bool is_late, char detail[CUPTI_DETAIL_BYTES]);
void cupti_switch_off(void);

/* A forced flush gives up on the work that is still running. */
void cupti_flush(bool is_forced);

/* Whether another client has put its own clock in place of ours, as torch.profiler does. */
bool cupti_was_taken_over(void);

/* Whether it has been loaded, here or before a fork. */
bool cupti_is_loaded(void);

#define TAKEN_OVER_REASON "another profiler, such as torch.profiler, took CUPTI over"
