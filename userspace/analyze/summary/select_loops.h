// SPDX-License-Identifier: BSD-2-Clause
/* Chooses which loops to report. docs/reference/steps.md has the rules. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "model/model.h"

/* Removes loops that duplicate a better one, and the loops of workers, helpers and set-up code. */
void select_loops(const struct model *model, loop_list *loops);
