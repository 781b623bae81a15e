// SPDX-License-Identifier: BSD-2-Clause
/* The state of one interval of one thread on the critical path. */
#pragma once

#include "analyze/attribute/path.h"

/*
 * Classifies the end of the period, and perhaps all of it. If the thread was waiting for another,
 * sets `awaited`, and the segment is only what is known should that one's past not be.
 */
struct segment classify_interval(const struct path_position *place, const struct thread **awaited);

/* Shortens the period to its last stretch that has one marked activity, and returns that. */
enum activity last_marked_activity(const struct marked_time *marks, struct period *period);
