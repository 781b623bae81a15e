// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds hangs: waits that never ended, and the steps that they left unfinished. Most threads that
 * sleep for ever are only idle, so only those that should be making progress are examined.
 * docs/reference/hangs.md has the rules.
 */
#pragma once

#include "analyze/hangs/hang.h"
#include "analyze/loops/loop_summary.h"

/* Returns the hangs, the longest first. Call this before any steps are dropped from the loops. */
hang_list find_hangs(const struct model *model, const struct progress_table *progress,
                     const loop_list *loops);
void hang_list_deinit(hang_list *hangs);
