// SPDX-License-Identifier: BSD-2-Clause
/* The closer look: one at a time, a second collector at `normal` on one job, and then its run. */
#pragma once

#include "daemon/monitor/jobs.h"
#include "daemon/monitor/monitor.h"

struct look;

/* Borrows all. `on_idle` is called each time that a run has been saved or given up. */
struct look *look_create(struct event_base *base, struct children *children,
                         const struct daemon_settings *settings, struct jobs *jobs,
                         struct watch *watch, void (*on_idle)(void *context), void *context);
void look_destroy(struct look *look);

bool look_is_idle(const struct look *look);

/* Takes in the job's fellow ranks. Only while idle. */
void look_begin(struct look *look, struct job_state *job);

/* Call when the history has grown up to `now_ns`, or with UINT64_MAX if it will not. */
void look_review(struct look *look, uint64_t now_ns);

/* Ends the recording as soon as it can, and saves what there is. */
void look_hurry(struct look *look);
