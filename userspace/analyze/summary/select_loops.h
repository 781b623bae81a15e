// SPDX-License-Identifier: BSD-2-Clause
/* Which of the loops that were found are the job's steps. docs/reference/steps.md has the rules. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "model/model.h"

/* Drops repeats of a better loop, and the loops of workers, helpers and set-up. */
void select_loops(const struct model *model, loop_list *loops);
