// SPDX-License-Identifier: BSD-2-Clause
/* A hang in words. */
#pragma once

#include "analyze/hangs/hang.h"

/* Fills in each one's `evidence` and `where`. Ranks that stand in collectives are told together. */
void gather_hang_evidence(const struct model *model, const struct progress_table *progress,
                          hang_list *hangs);

/* "python (pid 7) waits for a lock (4 s so far)". A new string. */
char *describe_hang(const struct hang *hang);
