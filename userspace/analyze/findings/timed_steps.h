// SPDX-License-Identifier: BSD-2-Clause
/*
 * A long recording keeps only the durations of some steps. These functions check whether those
 * "timed steps" contradict the verdict on the steps that have detail.
 */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "model/thinned.h"

/* Assigns each process's timed steps to whichever of its training loops has the most steps. */
void attach_timed_steps(const struct thinned *thinned, loop_list *loops);

/* Whether the timed steps are so much slower than the detailed ones that the whole loop is slow. */
bool is_slow_without_detail(const struct loop_summary *loop);

/* Returns a new string that reports the difference, and says what to do. */
char *describe_slow_without_detail(const struct loop_summary *loop);
