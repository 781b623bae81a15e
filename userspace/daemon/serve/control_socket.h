// SPDX-License-Identifier: BSD-2-Clause
/* The control socket's file, and who may connect to it. */
#pragma once

#include "base/error.h"

struct control_socket {
    int fd;
    char *path;
    int file_fd; /* the file, with O_PATH, so that chmod and chown cannot hit a replacement */
};

/*
 * Listens at `path`, and creates its directory if needed. Replaces an existing socket only if
 * nothing listens on it. At first, only the daemon's own user can connect.
 */
MUST_CHECK struct error *control_socket_init(struct control_socket *socket, const char *path);
void control_socket_deinit(struct control_socket *socket);

/*
 * Lets the members of `group` connect, and no other group. `group` may also be EVERYONE, or "" for
 * no group. After a failure, no group can connect.
 */
MUST_CHECK struct error *control_socket_share(const struct control_socket *socket,
                                              const char *group);
