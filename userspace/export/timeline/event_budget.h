// SPDX-License-Identifier: BSD-2-Clause
/* Chooses what a timeline shows in detail, when all of it would be more than a viewer can open. */
#pragma once

#include "analyze/summary/summary.h"

/* Fills `detailed` with the whole recording if it fits, else hangs, the slowest steps and typical
 * ones. */
void choose_detail(const struct summary *summary, uint64_t event_budget,
                   struct period_set *detailed);
