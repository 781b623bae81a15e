// SPDX-License-Identifier: BSD-2-Clause
/* What to try against a finding, given what else the run shows. */
#pragma once

#include "analyze/summary.h"

/* Call once all the findings are known. Returns a new string. */
char *advise(const struct summary *summary, const struct finding *finding);
