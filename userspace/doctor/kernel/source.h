// SPDX-License-Identifier: BSD-2-Clause
/* Says whether this user's recordings will come from the probes or from the sampler. */
#pragma once

#include "doctor/kernel/host.h"

/*
 * Fills in the two checks, and the list's `source`. Call it after the checks of the probes, whose
 * failures decide it.
 */
void check_source(struct checks *checks, struct check *source, struct check *sampler,
                  const struct host *host);
