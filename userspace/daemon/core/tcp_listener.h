// SPDX-License-Identifier: BSD-2-Clause
/* Listening TCP sockets, at the addresses that the daemon's settings give. */
#pragma once

#include "base/error.h"

/* Accepts ADDRESS:PORT and [ADDRESS]:PORT. PORT, :PORT and localhost:PORT mean 127.0.0.1. */
MUST_CHECK struct error *tcp_listener_check_address(const char *address);

/* The socket does not block, and closes on exec. */
MUST_CHECK struct error *tcp_listener_open(const char *address, int *fd);
