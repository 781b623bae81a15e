// SPDX-License-Identifier: BSD-2-Clause
/* How the CUPTI double fills and returns its client's buffers. */
#pragma once

#include "release.h"

_Noreturn void double_misuse(const char *what);

void buffers_set_callbacks(CUpti_BuffersCallbackRequestFunc on_request,
                           CUpti_BuffersCallbackCompleteFunc complete);
void buffers_expect_zeroed(bool is_promised);

/* Copies a record into this thread's buffer, in which it is unfinished until `ready_ns`. */
void buffers_add(const void *record, uint64_t ready_ns);

void buffers_drop(void);
size_t buffers_take_dropped(void);

void buffers_flush(bool is_forced);

/* Whether nothing was added since a forced flush. */
bool buffers_are_flushed(void);

/* Abandons the buffers that are in use: the client never gets them back. */
void buffers_abandon(void);

CUptiResult buffers_next_record(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record);
