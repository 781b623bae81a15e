// SPDX-License-Identifier: BSD-2-Clause
/* Watches the host at `light`: runs a collector, keeps its history, and passes its records on. */
#pragma once

#include "daemon/core/children.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/segments.h"
#include "policy/host_threads.h"

struct watch;

struct watch_observer {
    record_sink *on_record;                           /* the roster has taken it already */
    void (*on_batch)(void *context, uint64_t now_ns); /* every second: all is known up to here */
    void (*on_begin)(void *context);
    /* It stopped by itself. This takes the error. */
    void (*on_failure)(void *context, struct error *error);
    void *context;
};

/* Borrows all but the observer. It begins stopped. */
MUST_CHECK struct error *watch_create(struct event_base *base, struct children *children,
                                      const struct daemon_settings *settings,
                                      struct metrics *metrics,
                                      const struct watch_observer *observer, struct watch **watch);
void watch_destroy(struct watch *watch);

/* Starts afresh, with an empty roster. The history is kept. */
MUST_CHECK struct error *watch_start(struct watch *watch);
void watch_stop(struct watch *watch);
bool watch_is_started(const struct watch *watch);

const struct host_threads *watch_host_threads(const struct watch *watch);
struct segments *watch_segments(struct watch *watch);
