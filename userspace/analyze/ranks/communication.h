// SPDX-License-Identifier: BSD-2-Clause
/* Explains the time in collectives that is not spent waiting for a straggler. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Finds whether one rank's link is slow, and what that costs a step. */
void find_slow_link(struct rank_job *job);

/*
 * Divides each step's wait, less the part due to a straggler, into communication and pipeline
 * bubble.
 */
void split_communication(struct rank_loop *loop);

/*
 * Adds evidence to loop->waits.communication. If communication or the bubble is the rank's largest
 * loss, and its losses reach SLOW_PERCENT, that cause also becomes loop->own.finding.
 */
void explain_communication(struct rank_loop *loop);

/*
 * Returns a new string: "all_reduce of 8 ranks: 96 a step, of 16 MiB, at 210 GB/s". If `steps` is
 * 0, or there is less than about one call a step, it gives the total number of calls.
 */
char *describe_group(const struct group *group, size_t steps);

/*
 * Returns a new string: "rank 5 on gpu1 has a slow link". It names the group if no rank stands out.
 */
char *describe_slow_link(const struct slow_link *link);
