// SPDX-License-Identifier: BSD-2-Clause
/* Describes hangs for the report. */
#pragma once

#include "analyze/hangs/hang.h"

/* Fills in each hang's `evidence` and `where`. Ranks stuck in collectives are reported together. */
void gather_hang_evidence(const struct model *model, const struct progress_table *progress,
                          hang_list *hangs);

/* Returns a new string, like "python (pid 7) waits for a lock (4 s so far)". */
char *describe_hang(const struct hang *hang);
