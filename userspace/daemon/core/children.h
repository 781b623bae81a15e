// SPDX-License-Identifier: BSD-2-Clause
/*
 * The daemon's helper processes. Whatever parses a job's files or a stranger's bytes, or needs much
 * memory for a moment, runs in one. Each is this program again, with a hidden command.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define CHILD_FIRST_FD 3
#define CHILD_MAX_FDS 4

struct event_base;
struct children;
struct child;

struct child_settings {
    const char *const *arguments; /* the command and its arguments, then NULL */
    int fds[CHILD_MAX_FDS];       /* borrowed; the child has them from CHILD_FIRST_FD on */
    size_t fd_count;
    bool outlives_daemon; /* else it is killed when the daemon ends, in whatever way */
    bool is_on_request;   /* someone asked for its work, so its cost is not the daemon's own */
    /* May be NULL. `status` is as from wait. The child's handle is gone by then. */
    void (*on_exit)(void *context, int status);
    void *context;
    bool frees_context; /* if the daemon ends first, so that on_exit is never called */
};

struct children *children_create(struct event_base *base);
void children_destroy(struct children *children);

/* It keeps standard error. `child` may be NULL. */
MUST_CHECK struct error *child_start(struct children *children,
                                     const struct child_settings *settings, struct child **child);

/* Sends the signal, unless it is 0, and gives up the handle: on_exit will not be called. */
void child_release(struct child *child, int signal_number);

/* The CPU time so far of all that were not on request, living or ended. */
uint64_t children_cpu_ns(const struct children *children);

/*
 * For a child to call before it reads from the network. It becomes `user` if it is root, and loses
 * every capability for good.
 */
MUST_CHECK struct error *child_drop_privileges(const char *user);
