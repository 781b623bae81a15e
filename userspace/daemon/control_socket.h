// SPDX-License-Identifier: BSD-2-Clause
/* The control socket's place in the file system. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct control_socket {
    int fd;
    char *path;
    struct stat file;
};

/* Makes its directory if need be. Replaces the socket of a daemon that was killed, and no other. */
MUST_CHECK struct error *control_socket_init(struct control_socket *socket, const char *path);
void control_socket_deinit(struct control_socket *socket);
