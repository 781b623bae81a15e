// SPDX-License-Identifier: BSD-2-Clause
/* The control socket's place in the file system. */
#pragma once

#include "base/error.h"

struct control_socket {
    int fd;
    char *path;
    int file_fd; /* O_PATH, so that nothing that takes its place is changed */
};

/*
 * Makes its directory if need be. Replaces the socket of a daemon that was killed, and no other.
 * Only the daemon's own user can connect at first.
 */
MUST_CHECK struct error *control_socket_init(struct control_socket *socket, const char *path);
void control_socket_deinit(struct control_socket *socket);

/* Lets this group connect, and no other. After a failure none can. */
MUST_CHECK struct error *control_socket_share(const struct control_socket *socket,
                                              const char *group);
