// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compute that some steps have and others do not. It is split off as growth, as slow steps, or as
 * evaluation where it is forward passes with no backward. Of the rest, code outside the model is
 * split off too. No cause is ever relabelled.
 */
#pragma once

#include "analyze/loops/loop_summary.h"

/* Takes a finished loop. Changes its steps' parts, its totals and its totals by category to match.
 */
void explain_uneven_steps(struct loop_summary *loop);
