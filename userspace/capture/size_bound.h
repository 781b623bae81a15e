// SPDX-License-Identifier: BSD-2-Clause
/* How much of the disk a recording may take when the user has not said. The rest is the job's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the capture and its XSpace together. What the capture has taken counts as free. */
uint64_t size_bound_for(int capture_fd);

/* The capture's share of that. */
uint64_t size_bound_of_capture(uint64_t bound_bytes);

/* Whether the capture is over what its bound would be, if that were set now. */
bool size_bound_is_passed(int capture_fd);

/* A limit that the user has chosen instead: a size, or "none", which gives 0. */
bool parse_max_size(const char *text, uint64_t *max_bytes);
