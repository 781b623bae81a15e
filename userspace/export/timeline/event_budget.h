// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the periods that a timeline shows in detail, if a viewer cannot load all events. */
#pragma once

#include "analyze/summary/summary.h"

/*
 * Fills `detailed` with the whole recording, or the steps that the user asked for, if that has at
 * most `event_budget` events. Otherwise chooses the hangs, the slowest steps and typical steps.
 */
void choose_detail(const struct summary *summary, uint64_t event_budget,
                   struct period_set *detailed);
