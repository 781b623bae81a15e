// SPDX-License-Identifier: BSD-2-Clause
/* The text of a straggler finding: which rank is late, why, and what to try. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Gives a rank's straggler finding its evidence and advice. */
void explain_straggler(struct rank_loop *loop, const struct group_set *groups);

/* The name that the JSON report gives to this cause of lateness. */
const char *late_cause_key(enum category cause);

/* Returns a new string, such as "sleeping, in its loader". */
char *describe_lateness(const struct delay *delay);

/* Whether several ranks are late for the main cause, so that no single rank is the straggler. */
bool is_lateness_shared(const struct rank_loop *loop);
