// SPDX-License-Identifier: BSD-2-Clause
/*
 * The processes that `record` has attached to. They are not its children, and it never signals
 * them.
 */
#pragma once

#include "base/error.h"
#include "base/os/process_watch.h"
#include "base/vector.h"
#include "formats/collector_protocol.h"

struct targets {
    int signal_fd; /* readable after a signal that should end the recording */
    VECTOR(struct process_watch) processes; /* the named processes that have not ended */
    bool have_ended; /* every named process has ended; never set for --cgroup or --all */
};

/*
 * Checks that the processes exist. After this, Ctrl-C and similar signals end only the recording.
 */
MUST_CHECK struct error *targets_init(struct targets *targets, const struct scope_request *scope);
void targets_deinit(struct targets *targets);

/*
 * Returns true at the deadline. Returns false earlier if every process has ended, a signal arrives,
 * or `watched_fd` is readable.
 */
bool targets_wait(struct targets *targets, uint64_t deadline_ns, int watched_fd);
