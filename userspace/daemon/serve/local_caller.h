// SPDX-License-Identifier: BSD-2-Clause
/* Which user is at the other end of a TCP connection on loopback. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool socket_is_on_loopback(int fd);

/* False if that end is not an open socket in this network namespace. */
bool local_caller_find(int fd, uid_t *user);
