// SPDX-License-Identifier: BSD-2-Clause
/* Asks sudo what it would allow. Nothing is run through it, and no password is asked for. */
#pragma once

#include "doctor/core/checks.h"

enum sudo_answer {
    SUDO_NOT_NEEDED, /* `record` runs as root, has the capabilities, or can use the daemon */
    SUDO_ALLOWS,
    SUDO_UNSURE, /* sudo wants a password, or did not answer */
    SUDO_REFUSES,
};

struct sudo {
    enum sudo_answer answer;
    char *explanation;
};

void sudo_init(struct sudo *sudo, bool has_daemon);
void sudo_deinit(struct sudo *sudo);

/* Sets the check's remedy to the sudoers rule that would let this user record. */
void sudo_set_remedy(struct check *check);
