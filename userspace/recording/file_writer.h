// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process of the user's that takes a capture from a pipe to its file, and thins it if it has a
 * bound. The daemon's collector may write to no file of theirs. It outlives a parent that is
 * killed.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct file_writer {
    pid_t pid; /* 0 if there is none */
    int status_fd;
};

/* `capture_fd` holds a capture's header. The bound may be 0, for none. Gives the end to write to.
 */
MUST_CHECK struct error *file_writer_start(struct file_writer *writer, int capture_fd,
                                           uint64_t bound_bytes, int *pipe_fd);

/* Call it once the pipe is closed. Returns 0, or why it could not write: an errno. */
int file_writer_finish(struct file_writer *writer);
