// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process, running as the user, that copies a capture from a pipe to its file and thins it if
 * there is a size bound. It is also used with the daemon's collector, which is not allowed to write
 * to a user's files. The process keeps running if its parent is killed.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct file_writer {
    pid_t pid;     /* 0 if there is none */
    int status_fd; /* carries no data; becomes readable when the writer exits */
};

/*
 * `capture_fd` must already hold a capture's header. A `bound_bytes` of 0 means no bound. `pipe_fd`
 * gets the pipe's write end.
 */
MUST_CHECK struct error *file_writer_start(struct file_writer *writer, int capture_fd,
                                           uint64_t bound_bytes, int *pipe_fd);

/* Call this after closing the pipe. Returns 0, or the errno of the writer's failure. */
int file_writer_finish(struct file_writer *writer);
