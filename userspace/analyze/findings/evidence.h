// SPDX-License-Identifier: BSD-2-Clause
/* The diagnosis: who, on what, at which line and in which steps. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/* Fills in `evidence` and `where`. The first line names the thread and the resource. */
void gather_evidence(const struct model *model, struct finding *finding, bool names_steps);

/*
 * If the cause lies in programs that are started again and again: how many were, else 0. `names`
 * may be NULL, and otherwise gets a new string.
 */
size_t count_helpers(const struct model *model, const struct finding *finding, char **names);
