// SPDX-License-Identifier: BSD-2-Clause
/*
 * Records each process's rank in a distributed job. A process's environment is read if the process
 * is still alive at the collector's next tick, and when it first shows a sign of training, such as
 * a mark. So a burst of short-lived processes costs nothing. Wrappers and workers inherit a rank's
 * environment; the analysis tells them apart from the rank itself. The collector ticks every
 * second.
 */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/proc/scope.h"

struct rank_source;

/* Only `owner`'s processes may be read; 0 allows any. */
struct rank_source *rank_source_create(const struct scope_request *scope, uid_t owner,
                                       uint32_t client_pid, struct capture_writer *writer);
void rank_source_destroy(struct rank_source *source);

/*
 * Call one of these when a process or a thread shows a sign of training. Repeated calls reread the
 * environment at growing intervals.
 */
void rank_source_on_training(struct rank_source *source, uint32_t pid);
void rank_source_follow(struct rank_source *source, uint32_t tid);

/*
 * Call at each tick. A Python process may set its own rank at any time, so its environment is
 * reread at growing intervals.
 */
void rank_source_update(struct rank_source *source, uint32_t pid, bool is_python);

/*
 * Call when a thread starts, execs or exits. Discards what is known about the thread, unless its
 * environment was first read after `time_ns`.
 */
void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns);
