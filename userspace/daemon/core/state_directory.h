// SPDX-License-Identifier: BSD-2-Clause
/*
 * The state directory, which the daemons of several hosts may share. Each daemon locks a file that
 * is named after its host, and updates the file's mtime every hour to show that it is alive.
 */
#pragma once

#include "base/error.h"

struct state_lock {
    const char *directory;
    int fd;
    uint64_t touched_ns; /* when the file's mtime was last updated */
};

/*
 * Creates and locks the directory. Borrows `directory`. Fails if another daemon on this host holds
 * the lock.
 */
MUST_CHECK struct error *state_lock_init(struct state_lock *lock, const char *directory);
void state_lock_deinit(struct state_lock *lock);

/*
 * Call this often. It updates the lock file's mtime once an hour, and creates the file and the
 * directory again if they are gone.
 */
void state_lock_renew(struct state_lock *lock);

/* Whether `host` is not this host, and its daemon has used the directory in the last week. */
bool state_is_shared_with(const char *directory, const char *host);

/* Replaces the remedy of a write error with one that suits a daemon. Passes NULL through. */
MUST_CHECK struct error *state_directory_error(struct error *error);
