// SPDX-License-Identifier: BSD-2-Clause
/* In each step the straggler is the rank that waits least; what the others wait more is its doing.
 */
#pragma once

#include "analyze/ranks/ranks.h"

/*
 * Fills in each rank's straggler_ns and delays. One whose delays are more than jitter gets a
 * chief_delay, and the figures of a finding if they cost enough.
 */
void find_stragglers(struct rank_job *job);

/* What a rank lost to one cause, whoever had it. */
struct delay delay_by_cause(const struct rank_loop *loop, enum part cause);
