// SPDX-License-Identifier: BSD-2-Clause
/* Asks sudo what it would allow. Nothing is run through it, and no password is asked for. */
#pragma once

#include "doctor/core/checks.h"

enum sudo_answer {
    SUDO_UNUSED, /* by `record`, which is root, or has the capabilities or the daemon */
    SUDO_ALLOWS,
    SUDO_UNSURE, /* it tells nothing without a password */
    SUDO_REFUSES,
};

struct sudo {
    enum sudo_answer answer;
    char *words;
};

void sudo_init(struct sudo *sudo, bool has_daemon);
void sudo_deinit(struct sudo *sudo);

/* Gives the check, as its remedy, the rule that would let this user record. */
void sudo_remedy(struct check *check);
