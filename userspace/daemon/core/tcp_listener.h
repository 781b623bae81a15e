// SPDX-License-Identifier: BSD-2-Clause
/* TCP addresses, as the daemon's options give them. */
#pragma once

#include "base/error.h"

/* PORT or :PORT, which mean loopback; ADDRESS:PORT; or [ADDRESS]:PORT. */
MUST_CHECK struct error *tcp_listener_check_address(const char *address);

/* The socket does not block, and closes on exec. */
MUST_CHECK struct error *tcp_listener_open(const char *address, int *fd);
