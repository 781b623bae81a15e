// SPDX-License-Identifier: BSD-2-Clause
/* Starts and stops a collector in a child process. No function here waits for the collector. */
#pragma once

#include "daemon/core/children.h"
#include "formats/collector_protocol.h"

struct collector_child;

struct collector_child_settings {
    struct collector_request request;
    int capture_fd;           /* borrowed */
    bool is_for_user_request; /* if so, its CPU time is not charged to the daemon's CPU budget */
    /* `notice` is a warning for the user, or "" if there is none. */
    void (*on_begin)(void *context, const char *notice);
    /* The last callback. It owns the error, which is NULL if the capture is complete. */
    void (*on_end)(void *context, struct error *error);
    void *context;
};

MUST_CHECK struct error *collector_child_start(struct event_base *base, struct children *children,
                                               const struct collector_child_settings *settings,
                                               struct collector_child **collector);

/* Asks the collector to finish. Call this once, after on_begin. */
void collector_child_stop(struct collector_child *collector, bool job_ended);

/* May be called from a callback. A collector that is still recording ends by itself. */
void collector_child_destroy(struct collector_child *collector);
