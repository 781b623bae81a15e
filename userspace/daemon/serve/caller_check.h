// SPDX-License-Identifier: BSD-2-Clause
/* Limits which users of this host may call a gRPC server. */
#pragma once

#include <sys/types.h>

#include "remote/request_socket.h"

/* Root is always allowed. */
struct allowed_callers {
    uid_t owner;
    const char *group;  /* as in daemon/core/groups.h */
    const char *remedy; /* for a caller who is refused */
};

/*
 * Makes the server check its callers, if it listens on loopback. Any other address is meant for
 * callers from other hosts, whose users cannot be identified. `limits` borrows `allowed`.
 */
void restrict_callers(int listener_fd, struct allowed_callers *allowed,
                      struct remote_limits *limits);
