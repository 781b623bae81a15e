// SPDX-License-Identifier: BSD-2-Clause
/* Requests for the history. Each waits for it to reach the moment at which it was made. */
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

snapshot_handler snapshots_add;

/* As detailed_capture_update. */
void snapshots_update(struct snapshots *snapshots, uint64_t now_ns);
void snapshots_deinit(struct snapshots *snapshots);
