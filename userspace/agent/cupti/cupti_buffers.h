// SPDX-License-Identifier: BSD-2-Clause
/*
 * The buffers that CUPTI fills. The pool is lock-free, because CUPTI requests buffers while holding
 * its own lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a zeroed buffer, or NULL if memory has run out or CUPTI already holds every buffer. */
uint8_t *cupti_buffer_acquire(size_t *size_bytes);

/* False if the buffer is another CUPTI client's. */
bool cupti_buffer_is_ours(const uint8_t *buffer);
void cupti_buffer_release(const uint8_t *buffer);

bool cupti_buffers_were_used(void);

/* Whether the pool could run out, because CUPTI holds far more buffers than it should need. */
bool cupti_buffers_are_scarce(void);

/*
 * Two measures of CUPTI's activity: how many times a buffer has been acquired or released, and the
 * bytes written to the buffers that CUPTI holds.
 */
uint64_t cupti_buffers_use_count(void);
size_t cupti_buffers_filled_bytes(void);
