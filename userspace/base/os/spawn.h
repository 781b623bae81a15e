// SPDX-License-Identifier: BSD-2-Clause
/* The one place that forks, and what children commonly do first. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum spawn_flag {
    SPAWN_DIES_WITH_PARENT = 1 << 0,
    SPAWN_IS_JOB = 1 << 1, /* it gets SIGCHLD as we got it, which may be ignored */
};

/*
 * Like fork: `pid` is 0 in the child. Unless `socket_fd` is NULL, each side gets one end of a
 * socket pair. `what` is for the message.
 */
MUST_CHECK struct error *spawn(const char *what, unsigned flags, pid_t *pid, int *socket_fd);

/* The caller exits, and its copy goes on as nobody's child. */
MUST_CHECK struct error *go_into_background(void);

#define MAX_KEPT_DESCRIPTORS 8

/* Gives them the numbers from `first_fd` up, and closes every higher one. */
bool keep_only_descriptors(const int *fds, size_t count, int first_fd);

bool replace_with_null(int fd);

/* For a helper that must outlive a signal to the job's terminal, or to all of the job's processes.
 */
void ignore_job_signals(void);
