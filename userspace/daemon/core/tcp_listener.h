// SPDX-License-Identifier: BSD-2-Clause
/* Listening TCP sockets, at the addresses that the daemon's settings give. */
#pragma once

#include "base/error.h"

/*
 * Accepts ADDRESS:PORT and [ADDRESS]:PORT. Also accepts the forms PORT, :PORT and localhost:PORT,
 * which all mean 127.0.0.1.
 */
MUST_CHECK struct error *tcp_listener_check_address(const char *address);

/* The new socket is non-blocking and close-on-exec. */
MUST_CHECK struct error *tcp_listener_open(const char *address, int *fd);
