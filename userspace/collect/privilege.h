// SPDX-License-Identifier: BSD-2-Clause
/* Who may load probes, and whose job this is. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* NULL if this process has the capabilities that the probes need; else names what is missing. */
MUST_CHECK struct error *privilege_check(void);

/* What a process that passes that check must still do without, or NULL. */
const char *privilege_shortfall(void);

bool privilege_is_admin(void);

/* Under sudo, becomes the user who invoked it, for good. Otherwise does nothing. */
MUST_CHECK struct error *privilege_return_to_user(void);

/* Keeps the capabilities that were granted for tracing from what this process executes. */
void privilege_withhold_from_job(void);
