// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where recordings live: LOGDIR/plugins/profile/SESSION/HOST.stallplane, which is where XProf
 * looks for the XSpace beside it.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

#define RUN_SESSIONS "plugins/profile"
#define XSPACE_SUFFIX ".xplane.pb"

/*
 * A path as the user gave it, with ~ or ~user expanded and no repeated or trailing slash. Under
 * sudo, ~ is the invoking user's. What run_check_path refuses is left as it is. A new string.
 */
char *run_expand_logdir(const char *logdir);

/* Refuses an empty name, a URL and an unknown ~user. Call it before making a path absolute. */
MUST_CHECK struct error *run_check_path(const char *path);

/* Why the viewers cannot search `logdir`, which need not exist yet: a new string, or NULL. */
char *run_logdir_warning(const char *logdir);

/* What in its name hides a session that is `below` an absolute `logdir`, or NULL. */
const char *run_name_obstacle(const char *logdir, const char *below);

/*
 * Makes a session that has never been used, since XProf caches by name, and its empty capture. The
 * tasks of one launch share a session, in which each has HOST-taskN.stallplane.
 * This, run_restore and run_find check and expand the path that they are given.
 */
MUST_CHECK struct error *run_create(const char *logdir, char **capture_path, int *capture_fd);

/* The same, whatever launcher started us. */
MUST_CHECK struct error *run_create_alone(const char *logdir, char **capture_path, int *capture_fd);

/* Only the session. */
MUST_CHECK struct error *run_create_session(const char *logdir, char **session);

/* Whether the descriptor that run_create gave for this capture is still open somewhere. */
bool run_is_recording(const char *capture_path);

/* Jobs often clear their log directory as they start. If this one did, copies the capture back. */
MUST_CHECK struct error *run_restore(const char *logdir, int capture_fd, char **capture_path);

/* Removes a capture that never began, and its session if that has no other. */
void run_discard(const char *capture_path);

/* `run` is a capture, or any directory above one, which means the newest. */
MUST_CHECK struct error *run_find(const char *run, char **capture_path);

struct capture_list {
    VECTOR(char *) paths;
};
void capture_list_deinit(struct capture_list *list);
#define AUTO_CAPTURES CLEANUP(capture_list_deinit)

/* The same, but a directory means every capture of its newest session, by name. */
MUST_CHECK struct error *run_find_all(const char *run, struct capture_list *list);

/* These return new strings. */
char *run_xspace_path(const char *capture_path);
/* The directory to give XProf. NULL if the capture is not in one. */
char *run_logdir(const char *capture_path);
/* With ./ if xprof would take it for an option, or for a Python value such as 1e-3 or a,b. */
char *run_logdir_argument(const char *logdir);
/* The same, quoted for a shell. */
char *run_path_for_shell(const char *path);
/* This machine's name, in the form that XProf accepts as a file name. */
char *run_host_name(void);
