// SPDX-License-Identifier: BSD-2-Clause
/* What to try against a finding, given what else the run shows. */
#pragma once

#include "analyze/summary.h"

/* Call once all the findings are known. Returns a new string. */
char *advise(const struct summary *summary, const struct finding *finding);

/* Of launch_bound: whether the host is away at other work, rather than slow with each launch. */
static inline bool has_long_gaps(const struct finding *finding)
{
    return finding->loop->totals.gpu.long_gaps_ns > finding->lost_ns / 2;
}
