// SPDX-License-Identifier: BSD-2-Clause
/* The only place that forks, and the set-up that children commonly need. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum spawn_flag {
    SPAWN_DIES_WITH_PARENT = 1 << 0,
    /* If this process started with SIGCHLD ignored, the child ignores it too. */
    SPAWN_IS_JOB = 1 << 1,
};

/*
 * Like fork: `pid` is 0 in the child. Unless `socket_fd` is NULL, each side gets one end of a
 * socket pair. `what` names the child in error messages.
 */
MUST_CHECK struct error *spawn(const char *what, unsigned flags, pid_t *pid, int *socket_fd);

/* Forks, and exits in the parent. Only the orphaned child returns, unless the fork fails. */
MUST_CHECK struct error *go_into_background(void);

#define MAX_KEPT_DESCRIPTORS 8

/* Renumbers `fds` consecutively from `first_fd`, and closes every higher descriptor. */
bool keep_only_descriptors(const int *fds, size_t count, int first_fd);

/* Points `fd` at /dev/null. */
bool replace_with_null(int fd);

/*
 * Ignores the signals that would end a helper process along with the job, such as those sent by its
 * terminal or to all its processes. Also ignores SIGPIPE and SIGXFSZ.
 */
void ignore_job_signals(void);
