// SPDX-License-Identifier: BSD-2-Clause
/* Unix packet sockets, which close on exec. A name is abstract, and leaves no file behind. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define SOCKET_NAME_BYTES 48
#define MESSAGE_MAX_FDS 2

/* Fills `out` with `length` random hexadecimal digits, and no terminator. */
MUST_CHECK struct error *random_hex(size_t length, char *out);

/* Listens, without blocking, under a new name that nobody can guess. */
MUST_CHECK struct error *socket_listen(char name[SOCKET_NAME_BYTES], int *fd);
MUST_CHECK struct error *socket_connect(const char *name, int *fd);

/* Waits for at most `timeout_s`, as do later sends and receives; 0 is not at all. */
MUST_CHECK struct error *socket_connect_to_path(const char *path, int timeout_s, int *fd);

/* Of sends and receives; 0 is for ever. */
void socket_set_timeout(int fd, int timeout_s);

/* All are -1 if they cannot be read. */
struct peer {
    pid_t pid;
    uid_t uid;
    gid_t gid;
};
struct peer socket_peer(int fd);

/* Whether the peer connected to us. If not, we chose it, or were made with it as a pair. */
bool socket_was_accepted(int fd);

bool socket_send(int fd, const void *message, size_t size, const int *fds, size_t fd_count);

/* True only for a message of exactly this size and number of descriptors. Sets errno if not. */
bool socket_receive(int fd, void *message, size_t size, int *fds, size_t fd_count);

/* The same for a message with one descriptor, or with none: then `passed_fd` is -1. */
bool socket_receive_any_fd(int fd, void *message, size_t size, int *passed_fd);
