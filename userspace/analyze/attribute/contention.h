// SPDX-License-Identifier: BSD-2-Clause
/* Whose work it is when threads compete for CPUs: a loader's, a spinning pool's, or another's.
 */
#pragma once

#include "analyze/attribute/path.h"

/* Threads that share out one task do not compete: there is simply more work than there are CPUs. */
bool is_same_pool(const struct path_position *place, const struct thread *preemptor);

/*
 * Names the work that had the CPU instead, if it was a loader's or a pool's spinning. Returns false
 * for any other, and leaves the segment alone.
 */
bool attribute_to_preemptor(const struct path_position *place, const struct wait_reason *reason,
                            struct segment *segment);

/* For a thread that spins in `pool`: if it waits for a member that has no CPU, says why. */
void attribute_spinning(const struct path_position *place, const char *pool,
                        struct segment *segment);
