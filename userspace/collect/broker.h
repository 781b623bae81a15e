// SPDX-License-Identifier: BSD-2-Clause
/*
 * The broker is the process that keeps the privileges once the probes are loaded, so that the
 * collector can drop them. It holds the probes and handles the requests in broker_protocol.h. It
 * never parses a user's files or memory, and it exits when the collector does.
 */
#pragma once

#include "collect/probes/probes.h"
#include "collect/proc/scope.h"

/*
 * The broker can trust these settings: it inherits them before the collector reads the job's data.
 */
struct broker_settings {
    struct probes *probes; /* NULL if there are none */
    const struct scope_request *scope;
    enum level level;
    const char *step_function; /* empty if there is none */
    bool is_from_daemon;       /* the daemon started this collector */
};

/*
 * Forks the broker and connects this process to it; see broker_client.h. The broker closes
 * `unwanted_fds`. The probes are destroyed in this process, even on failure, so call
 * probes_take_rings first. Call this function while the process has only one thread.
 */
MUST_CHECK struct error *broker_start(const struct broker_settings *settings, struct rings *rings,
                                      const int *unwanted_fds, size_t unwanted_count);

/*
 * Handles the requests of the collector at the other end of the socket. client_identity.h gives the
 * user on whose behalf the collector runs.
 */
_Noreturn void broker_serve(int socket_fd, const struct broker_settings *settings);
