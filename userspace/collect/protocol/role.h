// SPDX-License-Identifier: BSD-2-Clause
/* What a collector is for. */
#pragma once

enum collector_role {
    ROLE_RECORDING,
    ROLE_WATCH, /* the daemon's, which never ends: it wakes seldom and keeps little */
    ROLE_LOOK,  /* the daemon's closer look at one job, in little memory */
};
