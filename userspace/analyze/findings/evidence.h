// SPDX-License-Identifier: BSD-2-Clause
/* A finding's evidence: which threads lost time, on what, at which line, and in which steps. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/*
 * Fills in the finding's `evidence` and `where`. The first line names the thread and the resource.
 * If `names_steps` is set, the last line lists the affected steps.
 */
void gather_evidence(const struct model *model, struct finding *finding, bool names_steps);

/*
 * If the time is lost in helper programs that the job starts repeatedly, returns how many processes
 * were started. Otherwise returns 0. If there are any and `names` is not NULL, the programs' names
 * are appended to `*names`, which the caller frees.
 */
size_t count_helper_processes(const struct model *model, const struct finding *finding,
                              char **names);
