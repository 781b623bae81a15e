// SPDX-License-Identifier: BSD-2-Clause
/*
 * The broker: the process that keeps the privileges once the probes are loaded, so that the
 * collector can give them up. It holds the probes and serves the requests in broker_protocol.h. It
 * parses no file and no memory of a user's, and ends when the collector does.
 */
#pragma once

#include "collect/probes/probes.h"
#include "collect/proc/scope.h"

/* The request's part of these is copied before the collector has read anything of a job's. */
struct broker_settings {
    struct probes *probes; /* NULL if there are none */
    const struct scope_request *scope;
    enum level level;
    const char *step_function;
    bool is_from_daemon;
};

/*
 * Forks the broker, which closes `unwanted_fds`, and connects this process to it; see
 * broker_client.h. The probes pass to the broker, even on failure, so take their rings first. Call
 * it before there is a second thread.
 */
MUST_CHECK struct error *broker_start(const struct broker_settings *settings, struct rings *rings,
                                      const int *unwanted_fds, size_t unwanted_count);

/* Serves the collector at the other end of the socket, for whom client_identity.h says. */
_Noreturn void broker_serve(int socket_fd, const struct broker_settings *settings);
