// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides whether to try sudo. A failed try is not harmless: sudo logs every attempt by a user who
 * has no sudoers rule, and may mail root about it.
 */
#pragma once

#include "base/error.h"

#define SUDO_VARIABLE "STALLPLANE_SUDO" /* set to 1 by a user to say that they have a rule */
#define SUDO_RULES_DIRECTORY "/etc/sudoers.d"

/* Returns NULL if sudo can work here and the user seems to have a rule, or else the reason. */
MUST_CHECK struct error *sudo_check_worth_trying(void);
