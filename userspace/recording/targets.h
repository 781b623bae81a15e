// SPDX-License-Identifier: BSD-2-Clause
/* The processes that `record` has attached to. They are not our children, and get no signals. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "formats/collector_protocol.h"

struct targets {
    int signal_fd;
    VECTOR(int) process_fds; /* of those that were named and have yet to end */
    bool have_ended;
};

/* Checks that they exist. From here on, Ctrl-C and the like end only the recording. */
MUST_CHECK struct error *targets_init(struct targets *targets, const struct scope_request *scope);
void targets_deinit(struct targets *targets);

/* Returns true at the deadline; false once they have ended, at a signal, or if the fd is readable.
 */
bool targets_wait(struct targets *targets, uint64_t deadline_ns, int watched_fd);
