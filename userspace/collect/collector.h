// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector makes one recording for the client at the other end of a socket; see
 * formats/collector_protocol.h. It writes only to the descriptor that the client sends. It loads
 * the probes, leaves its privileges with a broker (broker.h), and only then reads the job's data.
 */
#pragma once

#include <stdbool.h>

/*
 * Detaches from the client's terminal (with setsid), makes the recording, and returns an exit
 * status. `no_sudo_reason` is the reason why the collector could not be started through sudo, or
 * NULL.
 */
int collector_run(int control_fd, bool is_verbose, const char *no_sudo_reason);

/* Like collector_run, but runs in a sandbox and exits when done; see client_identity.h. */
_Noreturn void collector_run_for_daemon(int control_fd);
