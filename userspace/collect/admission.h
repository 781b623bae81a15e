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

/*
 * Checks the request that came on the socket, and if it is a stranger's confines this process to
 * them; see confinement.h. If it returns false, the client has been told why.
 */
bool admission_grant(int control_fd, struct collector_request *request, int capture_fd);

/* Also terminates the request's strings. */
bool admission_allows(struct collector_request *request, struct peer client);
