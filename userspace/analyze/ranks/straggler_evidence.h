// SPDX-License-Identifier: BSD-2-Clause
/* The words of a straggler finding: who is late, why, and what to try. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Gives a rank's straggler finding its evidence and advice. */
void explain_straggler(struct rank_loop *loop, const struct group_set *groups);

/* As in JSON. */
const char *late_cause_key(enum category cause);

/* "sleeping, in its loader" */
char *describe_lateness(const struct delay *delay);

/* Whether the chief cause is shared among ranks, so that no one of them is the straggler. */
bool is_lateness_shared(const struct rank_loop *loop);
