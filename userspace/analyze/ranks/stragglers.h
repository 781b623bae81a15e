// SPDX-License-Identifier: BSD-2-Clause
/* Who is late in each step, and what that costs each of the other ranks. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Fills in each rank's straggler_ns and delays. */
void find_delays(struct rank_job *job);

/*
 * A rank whose delays are more than jitter gets a main_delay, and the figures of a finding if they
 * cost enough together with its own_lost_ns.
 */
void make_straggler_finding(struct rank_loop *loop);

/* What a rank lost to one cause, whoever had it. */
struct delay delay_by_cause(const struct rank_loop *loop, enum category cause);
