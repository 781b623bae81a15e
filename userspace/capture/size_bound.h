// SPDX-License-Identifier: BSD-2-Clause
/* The default limit on a recording's size, which leaves most of the free disk space to the job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Returns the bound, in bytes, for the capture and its XSpace together. The capture's current size
 * counts as free space.
 */
uint64_t size_bound_for(int capture_fd);

/* Returns the part of a bound that the capture may use. The rest is for the XSpace. */
uint64_t size_bound_of_capture(uint64_t bound_bytes);

/* Whether the capture is larger than the bound that the current free space would give. */
bool size_bound_is_exceeded(int capture_fd);

/* Parses the user's own limit: a size, or "none", which gives 0. */
bool parse_max_size(const char *text, uint64_t *max_bytes);
