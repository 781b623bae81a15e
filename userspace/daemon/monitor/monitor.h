// SPDX-License-Identifier: BSD-2-Clause
/*
 * The monitor records the whole host at `light`. It runs a collector, stores the output as the
 * history, and passes the records to an observer.
 */
#pragma once

#include "daemon/core/children.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/history_files.h"
#include "policy/host_threads.h"

struct monitor;

struct monitor_observer {
    /* Called for each record, after the monitor's table of threads has been updated from it. */
    record_sink *on_record;
    /*
     * Called after each batch of records (about a second's worth, not a data loader's batch). All
     * records up to `now_ns` have been delivered by then.
     */
    void (*on_batch)(void *context, uint64_t now_ns);
    void (*on_begin)(void *context);
    /*
     * Called when the monitor has stopped without a call of monitor_stop. The callback owns the
     * error.
     */
    void (*on_failure)(void *context, struct error *error);
    void *context;
};

/* Copies the observer, and borrows the other arguments. The new monitor is stopped. */
MUST_CHECK struct error *monitor_create(struct event_base *base, struct children *children,
                                        const struct daemon_settings *settings,
                                        struct metrics *metrics,
                                        const struct monitor_observer *observer,
                                        struct monitor **monitor);
void monitor_destroy(struct monitor *monitor);

/* Starts a new collector, with an empty table of threads. The history is kept. */
MUST_CHECK struct error *monitor_start(struct monitor *monitor);
void monitor_stop(struct monitor *monitor);
bool monitor_is_started(const struct monitor *monitor);

const struct host_threads *monitor_host_threads(const struct monitor *monitor);
struct history_files *monitor_history(struct monitor *monitor);
