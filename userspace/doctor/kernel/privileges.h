// SPDX-License-Identifier: BSD-2-Clause
/* The checks of the daemon and sudo, and of each capability that the collector uses. */
#pragma once

#include "doctor/kernel/host.h"

void check_privileges(struct checks *checks, const struct host *host);

/* Sets one remedy that covers every missing capability, so a container needs only one restart. */
void privileges_set_remedy(struct check *check, const struct host *host);
