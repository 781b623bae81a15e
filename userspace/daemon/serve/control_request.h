// SPDX-License-Identifier: BSD-2-Clause
/* Reads a stranger's request from the control socket, and says whether they may make it. */
#pragma once

#include "base/os/local_socket.h"
#include "formats/control_protocol.h"

/*
 * The connection must be readable. `capture_fd` is set for a snapshot that is allowed, and only
 * then. An error is the refusal, worded for the client; ECONNRESET if they left without a word.
 */
MUST_CHECK struct error *control_request_receive(int fd, struct peer client,
                                                 struct control_request *request, int *capture_fd);

/* Root, and the daemon's own user. */
bool control_is_trusted(struct peer client);
