// SPDX-License-Identifier: BSD-2-Clause
/* Joins loops into distributed jobs, and finds the causes of each rank's time in collectives. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Call it once, after every capture has been added with rank_set_add. */
void rank_set_join(struct rank_set *set);

/*
 * Divides the loop's time in collectives among the causes that the join found. `member` is the rank
 * set's copy of `loop`.
 */
void apply_join(const struct rank_loop *member, struct loop_summary *loop);
