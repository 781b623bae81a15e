// SPDX-License-Identifier: BSD-2-Clause
/* What a loop's compute consists of. */
#pragma once

#include "analyze/core/site_totals.h"
#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"

/*
 * Its costliest lines, each with its own time: in the model, those of the innermost module that is
 * more than a layer. The backward pass and the optimiser are left out, since one line calls each.
 */
site_list compute_sites(const struct loop_summary *loop);

/* Its activities, and then those lines. */
void describe_compute(const struct loop_summary *loop, struct evidence *evidence);
