// SPDX-License-Identifier: BSD-2-Clause
/*
 * Serves /metrics and the health checks from a child that runs as `user`. The caller must ignore
 * SIGPIPE.
 */
#pragma once

#include "daemon/core/children.h"
#include "daemon/metrics/metrics.h"

struct metrics_server;

MUST_CHECK struct error *metrics_server_create(struct event_base *base, struct children *children,
                                               const char *address, const char *user,
                                               struct metrics *metrics,
                                               struct metrics_server **server);
void metrics_server_destroy(struct metrics_server *server);

/* The channel is a socket to the daemon. The child sends any byte on it to ask for the metrics. */
#define METRICS_LISTENER_FD CHILD_FIRST_FD
#define METRICS_CHANNEL_FD (CHILD_FIRST_FD + 1)

/* The header of the daemon's reply. The metrics' text follows it. */
struct metrics_reply {
    uint32_t size_bytes; /* of the text */
    uint32_t is_monitoring;
    uint32_t is_paused; /* the CPU budget has stopped the monitor */
};

/* The child: `stallplane METRICS_COMMAND USER`. */
#define METRICS_COMMAND "serve-metrics"
int metrics_http_command(int argc, char **argv);
