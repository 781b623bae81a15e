// SPDX-License-Identifier: BSD-2-Clause
/* Requests for snapshots. Each waits until the history has reached the time of the request. */
#pragma once

#include "daemon/monitor/monitor.h"
#include "daemon/serve/control.h"

struct snapshot_request {
    struct control_call *call;
    int capture_fd;
    struct period period;
};

struct snapshots {
    struct children *children;
    struct monitor *monitor;
    VECTOR(struct snapshot_request) waiting;
};

/* Queues a request from the control socket. The context is a struct snapshots. */
snapshot_handler snapshots_add;

/* Call when the history has grown up to `now_ns`, or with UINT64_MAX if it will not grow. */
void snapshots_update(struct snapshots *snapshots, uint64_t now_ns);
void snapshots_deinit(struct snapshots *snapshots);
