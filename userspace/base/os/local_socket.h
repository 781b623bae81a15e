// SPDX-License-Identifier: BSD-2-Clause
/*
 * Unix SOCK_SEQPACKET sockets, all close-on-exec. A parameter called `name` is an address in the
 * abstract namespace, so it creates no file.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define SOCKET_NAME_BYTES 48
#define MESSAGE_MAX_FDS 2

/* Fills `out` with `length` random hexadecimal digits, and no terminator. */
MUST_CHECK struct error *random_hex(size_t length, char *out);

/* Creates a non-blocking listener under a new random name, which is written to `name`. */
MUST_CHECK struct error *socket_listen(char name[SOCKET_NAME_BYTES], int *fd);
MUST_CHECK struct error *socket_connect(const char *name, int *fd);

/* Connecting, and later sends and receives, wait at most `timeout_s`. 0 means non-blocking. */
MUST_CHECK struct error *socket_connect_to_path(const char *path, int timeout_s, int *fd);

/* Sets the timeout of sends and receives. 0 means no timeout. */
void socket_set_timeout(int fd, int timeout_s);

/* The credentials of a socket's peer. All fields are -1 if they cannot be read. */
struct peer {
    pid_t pid;
    uid_t uid;
    gid_t gid;
};
struct peer socket_peer(int fd);
/* The process that made a socket pair and started this one with an end of it; or -1. */
pid_t socket_spawner(int fd);

/* Whether `fd` came from accept, rather than from connect or socketpair. */
bool socket_was_accepted(int fd);

bool socket_send(int fd, const void *message, size_t size, const int *fds, size_t fd_count);

/* Receives a message of exactly `size` bytes and `fd_count` descriptors, or fails with errno. */
bool socket_receive(int fd, void *message, size_t size, int *fds, size_t fd_count);

/* Like socket_receive, with one optional descriptor. `passed_fd` is -1 if none was sent. */
bool socket_receive_optional_fd(int fd, void *message, size_t size, int *passed_fd);
