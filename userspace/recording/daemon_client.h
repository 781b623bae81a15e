// SPDX-License-Identifier: BSD-2-Clause
/* Requests to the daemon; see formats/control_protocol.h. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "formats/control_protocol.h"

#define SOCKET_HELP                                                                                \
    "The daemon's socket (default $" SOCKET_ENVIRONMENT ", or " DEFAULT_SOCKET_PATH ")"

/* Returns `given` if it is not NULL, else the path in the environment, else the default. */
const char *daemon_socket_path(const char *given);

/* Whether the error only means that this host has no daemon, and the user named no socket. */
bool daemon_is_absent(const char *given, const struct error *error);

/* Returns NULL if the daemon would record for this process. `daemon` gets the daemon's pid. */
MUST_CHECK struct error *daemon_check(const char *path, pid_t *daemon);

/* `control_fd` gets a socket with a collector at its other end. */
MUST_CHECK struct error *daemon_get_collector(const char *path, int *control_fd);

/*
 * Asks the daemon to write the last `last_ns` of its history (0 for all) to the empty file
 * `capture_fd`, and waits until it has finished.
 */
MUST_CHECK struct error *daemon_get_snapshot(const char *path, uint64_t last_ns, int capture_fd);
