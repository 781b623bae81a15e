// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's two servers on the network, kept in line with its settings. */
#pragma once

#include "daemon/serve/metrics_server.h"
#include "daemon/serve/remote_supervisor.h"

/* Fill in the first three. */
struct servers {
    struct event_base *base;
    struct children *children;
    struct metrics *metrics;
    struct metrics_server *metrics_server;
    struct remote_supervisor *remote;
    struct daemon_settings applied;
};

/* Leaves alone a server whose settings are the same. One that cannot start stays off. */
MUST_CHECK struct error *servers_apply(struct servers *servers,
                                       const struct daemon_settings *settings);
void servers_deinit(struct servers *servers);
