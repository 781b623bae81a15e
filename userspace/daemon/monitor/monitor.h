// SPDX-License-Identifier: BSD-2-Clause
/* Watches the host at `light`: runs a collector, keeps its history, and passes its records on. */
#pragma once

#include "daemon/core/children.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/history_files.h"
#include "policy/host_threads.h"

struct monitor;

struct monitor_observer {
    record_sink *on_record;                           /* the roster has taken it already */
    void (*on_batch)(void *context, uint64_t now_ns); /* every second: all is known up to here */
    void (*on_begin)(void *context);
    /* It stopped by itself. This takes the error. */
    void (*on_failure)(void *context, struct error *error);
    void *context;
};

/* Borrows all but the observer. It begins stopped. */
MUST_CHECK struct error *monitor_create(struct event_base *base, struct children *children,
                                        const struct daemon_settings *settings,
                                        struct metrics *metrics,
                                        const struct monitor_observer *observer,
                                        struct monitor **monitor);
void monitor_destroy(struct monitor *monitor);

/* Starts afresh, with an empty roster. The history is kept. */
MUST_CHECK struct error *monitor_start(struct monitor *monitor);
void monitor_stop(struct monitor *monitor);
bool monitor_is_started(const struct monitor *monitor);

const struct host_threads *monitor_host_threads(const struct monitor *monitor);
struct history_files *monitor_history(struct monitor *monitor);
