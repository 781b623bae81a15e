// SPDX-License-Identifier: BSD-2-Clause
/* The buffers that CUPTI fills. Lock-free, since it asks for them while holding its own lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed buffer. NULL only if memory has run out, or CUPTI is holding thousands already. */
uint8_t *cupti_buffer_acquire(size_t *size_bytes);

/* False if the buffer is another CUPTI client's. */
bool cupti_buffer_is_ours(const uint8_t *buffer);
void cupti_buffer_release(const uint8_t *buffer);

bool cupti_buffers_were_used(void);

/* Whether CUPTI is holding far more than it can need. */
bool cupti_buffers_are_scarce(void);

/* Signs of life: how often one was lent or returned, and how far those that are out are filled. */
uint64_t cupti_buffers_use_count(void);
size_t cupti_buffers_filled_bytes(void);
