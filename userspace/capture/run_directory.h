// SPDX-License-Identifier: BSD-2-Clause
/*
 * Creates and finds runs. LOGDIR is the log directory, which the user gives to XProf. A capture's
 * path is LOGDIR/plugins/profile/SESSION/HOST.stallplane, because XProf looks for the XSpace in
 * the SESSION directory.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

#define RUN_SESSIONS "plugins/profile"
#define XSPACE_SUFFIX ".xplane.pb"

/*
 * Returns a new copy of the user's path, with ~ or ~user expanded and no repeated or trailing
 * slash. Under sudo, ~ is the invoking user's home. A URL or an unknown ~user is not expanded.
 */
char *run_expand_logdir(const char *logdir);

/* Rejects an empty path, a URL and an unknown ~user. Call it before making a path absolute. */
MUST_CHECK struct error *run_check_path(const char *path);

/*
 * Returns a new string that says why XProf could not search `logdir`, or NULL if it could. The
 * directory need not exist yet.
 */
char *run_logdir_warning(const char *logdir);

/*
 * Says why XProf, given `logdir`, would not show the session at the relative path `below`, or
 * returns NULL. `logdir` must be absolute.
 */
const char *run_name_problem(const char *logdir, const char *below);

/*
 * Creates a session with an empty capture. The session's name is always new, because XProf caches
 * by name. The tasks of one launch share a session, in which each has HOST-taskN.stallplane.
 *
 * run_create, run_restore and run_find check and expand the path that they are given.
 */
MUST_CHECK struct error *run_create(const char *logdir, char **capture_path, int *capture_fd);

/* Like run_create, but never shares the session with other tasks. */
MUST_CHECK struct error *run_create_unshared(const char *logdir, char **capture_path,
                                             int *capture_fd);

/* Creates a session with no capture. `*session` is its path, a new string. */
MUST_CHECK struct error *run_create_session(const char *logdir, char **session);

/* Whether the descriptor that run_create gave for this capture is still open somewhere. */
bool run_is_recording(const char *capture_path);

/*
 * Copies the capture into a new session, if it is no longer at `*capture_path`, and updates that
 * path. Jobs often clear their log directory when they start.
 */
MUST_CHECK struct error *run_restore(const char *logdir, int capture_fd, char **capture_path);

/* Removes the capture of a recording that never began, and its session if that is then empty. */
void run_discard(const char *capture_path);

/* Finds a capture. `run` is either a capture, or a directory to search for the newest one. */
MUST_CHECK struct error *run_find(const char *run, char **capture_path);

struct capture_list {
    VECTOR(char *) paths;
};
void capture_list_deinit(struct capture_list *list);
#define AUTO_CAPTURES CLEANUP(capture_list_deinit)

/* Like run_find, but a directory gives every capture of its newest session, sorted by name. */
MUST_CHECK struct error *run_find_all(const char *run, struct capture_list *list);

/* Each of the following returns a new string. */

char *run_xspace_path(const char *capture_path);
/* The directory to give XProf. NULL if the capture is not in one. */
char *run_logdir(const char *capture_path);
/* Prepends ./ if xprof would parse the path as an option, or as a Python value (1e-3 or a,b). */
char *run_logdir_argument(const char *logdir);
/* Like run_logdir_argument, and also quoted for a shell. */
char *run_path_for_shell(const char *path);
/* This machine's name, in the form that XProf accepts as a file name. */
char *run_host_name(void);
