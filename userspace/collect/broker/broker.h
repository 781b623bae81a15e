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
    bool is_daemons;
};

/* Serves the collector at the other end of the socket, for whom confinement.h says. */
_Noreturn void broker_serve(int socket_fd, const struct broker_settings *settings);
