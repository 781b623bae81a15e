// SPDX-License-Identifier: BSD-2-Clause
/*
 * Marks steps, input waits and spans in a program that runs under `stallplane record`.
 *
 * Each call concerns the calling thread. None blocks, fails or changes errno, and outside a
 * recording they do nothing. Link with -lstallplane.
 */
#ifndef STALLPLANE_H
#define STALLPLANE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Begins a step, and ends the thread's open one. */
void stallplane_step_begin(int64_t number);
void stallplane_step_end(void);

/* Brackets the time spent getting a batch. */
void stallplane_input_begin(void);
void stallplane_input_end(void);

/* Brackets anything that should show on the timeline. Spans nest. The name is copied. */
void stallplane_span_begin(const char *name);
void stallplane_span_end(void);

#ifdef __cplusplus
}
#endif

#endif
