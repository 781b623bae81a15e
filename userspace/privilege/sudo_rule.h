// SPDX-License-Identifier: BSD-2-Clause
/* sudo logs every question from a user who has no rule, and may mail root. So look before asking.
 */
#pragma once

#include "base/error.h"

#define SUDO_VARIABLE "STALLPLANE_SUDO"
#define SUDO_RULES_DIRECTORY "/etc/sudoers.d"

/* NULL if sudo can work here, and this user seems to have a rule; else says why it is not tried. */
MUST_CHECK struct error *sudo_check_worth_trying(void);
