// SPDX-License-Identifier: BSD-2-Clause
/* Decides which loops are ranks of the same run of a distributed job. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Fills in set->jobs, and gives the same step the same number on all of a job's ranks. */
void gather_jobs(struct rank_set *set);

/* Warns of missing ranks and uncertain pairings. Each job's ranks must already be sorted. */
void warn_of_jobs(struct rank_set *set);
