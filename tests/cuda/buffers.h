// SPDX-License-Identifier: BSD-2-Clause
/* How the CUPTI double fills and returns its client's buffers. */
#pragma once

#include "double.h"

_Noreturn void double_misuse(const char *what);

void buffers_set_callbacks(CUpti_BuffersCallbackRequestFunc request,
                           CUpti_BuffersCallbackCompleteFunc complete);
void buffers_expect_zeroed(bool is_promised);

/* 0 for a kind that the double never writes. */
size_t record_size(CUpti_ActivityKind kind);

/* Copies a record into this thread's buffer, in which it is unfinished until `ready_ns`. */
void buffers_add(const void *record, uint64_t ready_ns);

void buffers_drop(void);
size_t buffers_take_dropped(void);

void buffers_flush(bool is_forced);
