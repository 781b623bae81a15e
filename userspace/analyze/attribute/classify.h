// SPDX-License-Identifier: BSD-2-Clause
/* Finds the state of one interval of one thread on the critical path. */
#pragma once

#include "analyze/attribute/path.h"

/*
 * Classifies the position's period, or only its last part: the segment's period says which. If the
 * thread was waiting for another thread, sets `awaited`. The caller then uses the returned segment
 * only where the awaited thread's past is not known.
 */
struct segment classify_interval(const struct path_position *position,
                                 const struct thread **awaited);

/* Shortens `period` to its longest suffix with one marked activity, and returns that activity. */
enum activity last_marked_activity(const struct marked_time *marks, struct period *period);
