// SPDX-License-Identifier: BSD-2-Clause
/* Decides whether a collector accepts a request, which may come from a less privileged user. */
#pragma once

#include "base/os/local_socket.h"
#include "formats/collector_protocol.h"
#include "privilege/client_identity.h"

/*
 * Returns NULL if the request is allowed. Also null-terminates the request's strings, and gives an
 * untrusted client the default buffer size if it asked for none.
 */
MUST_CHECK struct error *request_check(struct collector_request *request, int capture_fd,
                                       struct peer client, enum client_trust trust);

/*
 * Receives a request. Stores the capture's descriptor and the agents' listening socket in `fds`. If
 * this returns false, the client has gone or has been sent an error.
 */
bool request_receive(int control_fd, struct collector_request *request, int fds[2]);
/*
 * Checks the request, and stores the client's identity; see client_identity.h. If this returns
 * false, the client has been sent an error.
 */
bool request_accept(int control_fd, struct collector_request *request, int capture_fd);
