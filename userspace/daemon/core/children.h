// SPDX-License-Identifier: BSD-2-Clause
/*
 * The daemon's child processes. Code that parses a job's files or untrusted input, or that needs
 * much memory for a moment, runs in a child. Each child executes this program with a hidden
 * command.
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
    int fds[CHILD_MAX_FDS];       /* borrowed; numbered from CHILD_FIRST_FD in the child */
    size_t fd_count;
    bool outlives_daemon;     /* if false, the child is killed when the daemon ends or crashes */
    bool is_for_user_request; /* if so, its CPU time is not charged to the daemon's CPU budget */
    /* May be NULL. `status` is as from wait(2). The callback must not use the child's handle. */
    void (*on_exit)(void *context, int status);
    void *context;
    bool frees_context; /* free `context` if the daemon ends before the child does */
};

struct children *children_create(struct event_base *base);
void children_destroy(struct children *children);

/* Starts a child, which shares the daemon's standard error. `child` may be NULL. */
MUST_CHECK struct error *child_start(struct children *children,
                                     const struct child_settings *settings, struct child **child);

/*
 * Gives up the handle, so on_exit will not be called. Also signals the child, unless
 * `signal_number` is 0.
 */
void child_release(struct child *child, int signal_number);

/* The CPU time of all children, running or ended, except those that serve a user's request. */
uint64_t children_cpu_ns(const struct children *children);

/*
 * A child calls this before it reads from the network. A child that runs as root becomes `user`.
 * Any child loses all its capabilities permanently.
 */
MUST_CHECK struct error *child_drop_privileges(const char *user);
