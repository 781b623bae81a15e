// SPDX-License-Identifier: BSD-2-Clause
/* Finds which rank is late in each step, and what that costs each of the other ranks. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Fills in each rank's straggler_ns and delays. */
void find_delays(struct rank_job *job);

/*
 * Sets loop->waits.main_delay if the rank's delays are more than jitter. Also fills in the figures
 * of loop->waits.straggler if the delays, together with loop->own.lost_ns, cost enough, or if the
 * delays include long stalls.
 */
void make_straggler_finding(struct rank_loop *loop);

/* Sums a rank's delays for one cause. The result's straggler is the rank that contributed most. */
struct delay delay_by_cause(const struct rank_loop *loop, enum category cause);
