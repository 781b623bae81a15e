// SPDX-License-Identifier: BSD-2-Clause
/* The closer look: one at a time, a second collector at `normal` on one job, and then its run. */
#pragma once

#include "daemon/monitor/monitor.h"
#include "daemon/monitor/training_processes.h"

struct detailed_capture;

/* Borrows all. `on_idle` is called each time that a run has been saved or given up. */
struct detailed_capture *detailed_capture_create(struct event_base *base, struct children *children,
                                                 const struct daemon_settings *settings,
                                                 struct training_processes *processes,
                                                 struct monitor *monitor,
                                                 void (*on_idle)(void *context), void *context);
void detailed_capture_destroy(struct detailed_capture *capture);

bool detailed_capture_is_idle(const struct detailed_capture *capture);

/* Takes in the job's fellow ranks. Only while idle. */
void detailed_capture_begin(struct detailed_capture *capture, struct training_process *process);

/* Call when the history has grown up to `now_ns`, or with UINT64_MAX if it will not. */
void detailed_capture_update(struct detailed_capture *capture, uint64_t now_ns);

/* Ends the recording as soon as it can, and saves what there is. */
void detailed_capture_stop_early(struct detailed_capture *capture);
