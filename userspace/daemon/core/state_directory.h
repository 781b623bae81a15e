// SPDX-License-Identifier: BSD-2-Clause
/*
 * The state directory, which the daemons of several hosts may share. Each locks a file that has its
 * host's name, and keeps that file's time fresh.
 */
#pragma once

#include "base/error.h"

struct state_lock {
    const char *directory;
    int fd;
    uint64_t touched_ns;
};

/* Makes the directory, and borrows its name. Fails if another daemon on this host has it. */
MUST_CHECK struct error *state_lock_init(struct state_lock *lock, const char *directory);
void state_lock_deinit(struct state_lock *lock);

/* Call it often. It makes the directory again if that was deleted. */
void state_lock_renew(struct state_lock *lock);

/* Whether `host` is another host, whose daemon has used the directory in the last week. */
bool state_is_shared_with(const char *directory, const char *host);

/* Gives a failure to write there the remedy that suits a daemon. Passes NULL through. */
MUST_CHECK struct error *state_directory_error(struct error *error);
