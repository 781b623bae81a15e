// SPDX-License-Identifier: BSD-2-Clause
/* What is left of a job's time in collectives once stragglers have theirs, and why it is spent. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Finds whether one rank's link is slow, and what that costs a step. */
void find_slow_link(struct rank_job *job);

/* Divides each step's rest into communication and a pipeline's bubble. */
void split_communication(struct rank_loop *loop);

/* Fills in its `communication`, and makes either cause its own finding if that is the largest. */
void explain_communication(struct rank_loop *loop);

/* "all_reduce of 8 ranks: 96 a step, of 16 MiB, at 210 GB/s". `steps` may be 0. */
char *describe_group(const struct group *group, size_t steps);

/* "rank 5 on gpu1 has a slow link", or the group's name where no one rank stands out. */
char *describe_slow_link(const struct slow_link *link);
