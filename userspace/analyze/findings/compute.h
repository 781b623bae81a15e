// SPDX-License-Identifier: BSD-2-Clause
/* Describes what a loop's compute consists of. */
#pragma once

#include "analyze/core/site_totals.h"
#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"

/*
 * Returns the loop's most expensive lines, each with its own time. For time inside the model, the
 * line is taken from the innermost module that is more than a single layer. The backward pass and
 * the optimiser are left out, because each is called from just one line.
 */
site_list compute_sites(const struct loop_summary *loop);

/* Adds evidence that lists the compute by activity, and then its most expensive lines. */
void describe_compute(const struct loop_summary *loop, struct evidence *evidence);
