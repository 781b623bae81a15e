// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process of the user's that copies a capture from a pipe to its file, since the daemon's
 * collector writes to no file of theirs. It goes on if its parent is stopped or killed.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Gives the end of the pipe to write to. */
MUST_CHECK struct error *scribe_start(int capture_fd, pid_t *scribe, int *pipe_fd);

/* Waits until the pipe's writers have closed it. Returns 0, or why it could not write: an errno. */
int scribe_finish(pid_t scribe);
