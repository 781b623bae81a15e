// SPDX-License-Identifier: BSD-2-Clause
/* Reads a client's request from the control socket, and checks that the client may make it. */
#pragma once

#include "base/os/local_socket.h"
#include "formats/control_protocol.h"

/*
 * The connection must be readable. `capture_fd` is set only for a snapshot that is allowed. An
 * error's message is worded for the client. Its errnum is ECONNRESET if the client sent nothing.
 */
MUST_CHECK struct error *control_request_receive(int fd, struct peer client,
                                                 struct control_request *request, int *capture_fd);

/* Whether the client is root or the daemon's own user. */
bool control_is_trusted(struct peer client);
