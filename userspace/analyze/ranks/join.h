// SPDX-License-Identifier: BSD-2-Clause
/* Joins loops into distributed jobs, and finds what each rank's time in collectives was lost to. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Call it once, after every capture has been added with rank_set_add. */
void rank_set_join(struct rank_set *set);

/* Splits the time in collectives, in a summary of the same loop, as the join did. */
void apply_join(const struct rank_loop *member, struct loop_summary *loop);
