// SPDX-License-Identifier: BSD-2-Clause
/* What the steps that a long recording only timed say of a verdict on those that have detail. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "model/thinned.h"

/* Gives each process's timed steps to its main loop. */
void attach_timed_steps(const struct thinned *thinned, loop_list *loops);

/* Whether they lose enough more than the steps with detail to make the whole loop slow. */
bool is_slow_without_detail(const struct loop_summary *loop);

/* A sentence on that, with what to do. */
char *describe_slow_without_detail(const struct loop_summary *loop);
