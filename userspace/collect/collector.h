// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector makes one recording for the process at the other end of a socket; see
 * formats/collector_protocol.h. It writes only to the descriptor that it is given. It loads the
 * probes, leaves its privileges with a broker (broker.h), and only then reads a job's data.
 */
#pragma once

#include <stdbool.h>

/*
 * Leaves the client's session and terminal, serves it, and returns an exit status. `no_sudo` is why
 * it could not be started through sudo, or NULL.
 */
int collector_run(int control_fd, bool is_verbose, const char *no_sudo);

/* The same, in a sandbox; see client_identity.h. */
_Noreturn void collector_run_for_daemon(int control_fd);
