// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies the data that the join of ranks needs out of a summary, so that one capture's analysis can
 * be freed before the next begins.
 */
#pragma once

#include "analyze/summary/summary.h"

/* Add the captures in order, then call rank_set_join. */
void rank_set_add(struct rank_set *set, const struct summary *summary, size_t capture);
