// SPDX-License-Identifier: BSD-2-Clause
/*
 * Attributes time in which threads competed for CPUs: to a data loader, to a spinning thread pool,
 * or to another process.
 */
#pragma once

#include "analyze/attribute/path.h"

/*
 * Whether the position's thread and its preemptor work on the same task, as one loader's workers
 * do. That is not contention: there is simply more work than there are CPUs.
 */
bool shares_task_with(const struct path_position *position, const struct thread *preemptor);

/*
 * If the preemptor was a loader or a spinning pool, attributes the segment to the work responsible
 * and returns true. Otherwise leaves the segment unchanged.
 */
bool attribute_to_preemptor(const struct path_position *position, const struct wait_reason *reason,
                            struct segment *segment);

/*
 * If a thread that spins in `pool` is waiting for a pool thread that has no CPU, attributes the
 * segment to whatever took that CPU.
 */
void attribute_spinning(const struct path_position *position, const char *pool,
                        struct segment *segment);

/*
 * The same for a sampled recording, which does not show spinning. The segment is in the model. It
 * may be shortened from its start, to a period in which a pool thread had no CPU or all had one.
 */
void attribute_unseen_spinning(const struct path_position *position, struct segment *segment);
