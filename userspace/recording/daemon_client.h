// SPDX-License-Identifier: BSD-2-Clause
/* Asks the daemon for things; see formats/control_protocol.h. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "formats/control_protocol.h"

#define SOCKET_HELP                                                                                \
    "The daemon's socket (default $" SOCKET_ENVIRONMENT ", or " DEFAULT_SOCKET_PATH ")"

/* `given` if it is not NULL, else the environment's, else the default. */
const char *daemon_socket_path(const char *given);

/* Whether the error only says that this host has no daemon, where none was asked for by name. */
bool daemon_is_absent(const char *given, const struct error *error);

/* NULL if the daemon would record for this process. */
MUST_CHECK struct error *daemon_check(const char *path, pid_t *daemon);

/* Gives a socket with a collector at its other end. */
MUST_CHECK struct error *daemon_get_collector(const char *path, int *control_fd);

/* Returns when the empty file has become a capture of the history. */
MUST_CHECK struct error *daemon_get_snapshot(const char *path, uint64_t last_ns, int capture_fd);
