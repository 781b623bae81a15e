// SPDX-License-Identifier: BSD-2-Clause
/* Uses a loop's replay to size its remedies, rank them, and drop those that would gain nothing. */
#pragma once

#include "analyze/findings/findings.h"

/*
 * Revises the remedies that the finding has, adds settings, and sets its best_speedup. Returns
 * false if the loop cannot be replayed, and then sets only best_speedup.
 */
bool predict_remedies(struct finding *finding);

/* For loop_summary.speedup. Call this once the loop's lost_ns and verdict are set. */
double speedup_without_causes(const struct loop_summary *loop, bool counts_straggler);
