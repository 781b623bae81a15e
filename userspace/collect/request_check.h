// SPDX-License-Identifier: BSD-2-Clause
/* Whether a collector serves a request, which may come from a user with fewer privileges. */
#pragma once

#include "base/os/local_socket.h"
#include "formats/collector_protocol.h"
#include "privilege/client_identity.h"

/* NULL if it may be served. Also terminates the request's strings. */
MUST_CHECK struct error *request_check(struct collector_request *request, int capture_fd,
                                       struct peer client, enum client_trust trust);

/* If either of these returns false, the client has gone or has been told why. */
bool request_receive(int control_fd, struct collector_request *request, int fds[2]);
/* Checks the request, and notes whom this process serves; see client_identity.h. */
bool request_accept(int control_fd, struct collector_request *request, int capture_fd);
