// SPDX-License-Identifier: BSD-2-Clause
/*
 * Notices the end of a process that is not a child. It uses a pidfd where there is one. RHEL 8,
 * gVisor and older seccomp filters have none, so there it reads the process's state from /proc.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct process_watch {
    int fd; /* -1 if it watches nothing, and so never ends */
    bool is_pidfd;
};

#define NO_PROCESS_WATCH ((struct process_watch){.fd = -1})
#define MAX_WATCHED_FDS 3

/* Returns 0 or an errno, which is ESRCH if there is no such process. */
int process_watch_init(struct process_watch *watch, uint32_t pid);
void process_watch_deinit(struct process_watch *watch);

bool process_watch_has_ended(const struct process_watch *watch);

/*
 * Like poll, for at most MAX_WATCHED_FDS descriptors, but also returns when the process has ended.
 * Returns false at the timeout.
 */
bool process_watch_poll(const struct process_watch *watch, struct pollfd *fds, size_t count,
                        int timeout_ms);
