// SPDX-License-Identifier: BSD-2-Clause
/* The control socket's file, and who may connect to it. */
#pragma once

#include "base/error.h"

struct control_socket {
    int fd;
    char *path;
    /*
     * The socket's file, opened with O_PATH. chmod and chown use this rather than `path`, where
     * another process could have put a different file.
     */
    int file_fd;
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
