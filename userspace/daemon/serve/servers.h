// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's two network servers: metrics and gRPC. */
#pragma once

#include "daemon/serve/metrics_server.h"
#include "daemon/serve/remote_supervisor.h"

/* Set `base`, `children` and `metrics`, and zero the rest. */
struct servers {
    struct event_base *base;
    struct children *children;
    struct metrics *metrics;
    struct metrics_server *metrics_server;
    struct remote_supervisor *remote;
    struct daemon_settings applied; /* from the last servers_apply */
};

/*
 * Starts and stops the servers to match the settings. A running server is restarted only if its
 * settings have changed. A server that cannot start stays off until the next call.
 */
MUST_CHECK struct error *servers_apply(struct servers *servers,
                                       const struct daemon_settings *settings);
void servers_deinit(struct servers *servers);
