// SPDX-License-Identifier: BSD-2-Clause
/*
 * A detailed capture records one job at `normal` with a second collector, and saves the result as a
 * run. The daemon makes one at a time.
 */
#pragma once

#include "daemon/monitor/monitor.h"
#include "daemon/monitor/training_processes.h"

struct detailed_capture;

/* Borrows its arguments. `on_idle` is called whenever a run has been saved or abandoned. */
struct detailed_capture *detailed_capture_create(struct event_base *base, struct children *children,
                                                 const struct daemon_settings *settings,
                                                 struct training_processes *processes,
                                                 struct monitor *monitor,
                                                 void (*on_idle)(void *context), void *context);
void detailed_capture_destroy(struct detailed_capture *capture);

bool detailed_capture_is_idle(const struct detailed_capture *capture);

/*
 * Begins to capture the process, and the other ranks of its job that are on this host. Call this
 * only while idle.
 */
void detailed_capture_begin(struct detailed_capture *capture, struct training_process *process);

/* Call when the history has grown up to `now_ns`, or with UINT64_MAX if it will not grow. */
void detailed_capture_update(struct detailed_capture *capture, uint64_t now_ns);

/* Ends the recording as soon as possible, and saves what has been recorded. */
void detailed_capture_stop_early(struct detailed_capture *capture);
