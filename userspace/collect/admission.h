// SPDX-License-Identifier: BSD-2-Clause
/* Whether a collector serves a request, which may come from a user with fewer privileges. */
#pragma once

#include "collect/collector.h"
#include "collect/local_socket.h"

enum client_standing {
    CLIENT_EQUAL,    /* root, or the user that we run as */
    CLIENT_SUDOER,   /* they ran us through sudo, so they could be root if they chose */
    CLIENT_STRANGER, /* they called the daemon, as anybody may */
};

/* NULL if it may be served. Also terminates the request's strings. */
MUST_CHECK struct error *admission_check(struct collector_request *request, int capture_fd,
                                         struct peer client, enum client_standing standing);

/* If either of these returns false, the client has gone or has been told why. */
bool admission_receive(int control_fd, struct collector_request *request, int fds[2]);
/* Checks the request, and confines this process if it is the daemon's; see confinement.h. */
bool admission_grant(int control_fd, struct collector_request *request, int capture_fd,
                     bool is_daemons);
