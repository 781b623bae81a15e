// SPDX-License-Identifier: BSD-2-Clause
/*
 * Attributes time in which threads competed for CPUs: to a data loader, to a spinning thread pool,
 * or to another process.
 */
#pragma once

#include "analyze/attribute/path.h"

/*
 * Whether the preemptor shares one task with the thread. That is not contention: there is simply
 * more work than there are CPUs.
 */
bool is_same_pool(const struct path_position *position, const struct thread *preemptor);

/*
 * If the preemptor was a loader or a spinning pool, attributes the segment to it and returns true.
 * Otherwise leaves the segment unchanged.
 */
bool attribute_to_preemptor(const struct path_position *position, const struct wait_reason *reason,
                            struct segment *segment);

/*
 * For a thread that spins in `pool`. If it is waiting for a pool thread that has no CPU, attributes
 * the segment to whatever took that CPU.
 */
void attribute_spinning(const struct path_position *position, const char *pool,
                        struct segment *segment);
