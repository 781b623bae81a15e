// SPDX-License-Identifier: BSD-2-Clause
/* Which loops are the ranks of one run of one job. */
#pragma once

#include "analyze/ranks/ranks.h"

/* Fills in set->jobs, and numbers the steps of each job's ranks alike. */
void gather_jobs(struct rank_set *set);

/* Says which ranks are missing, and what is in doubt. Each job's ranks must be in order. */
void warn_of_jobs(struct rank_set *set);
