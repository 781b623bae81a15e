// SPDX-License-Identifier: BSD-2-Clause
/* Prepares the replay of a summary's loop. */
#pragma once

#include "analyze/replay/replay.h"
#include "analyze/summary/summary.h"

/* Replaces the loop's replay. Call this again whenever the loop's categories have changed. */
void attach_replay(const struct summary *summary, struct loop_summary *loop);

/*
 * Chooses the loop whose replay answers a question about the first loop. In a distributed job that
 * is the slowest rank, since the others only wait for it. Returns NULL if there are no loops.
 */
const struct rank_loop *loop_to_replay(const struct rank_set *ranks, const struct what_if *change);
