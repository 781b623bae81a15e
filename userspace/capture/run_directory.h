// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where recordings live: LOGDIR/plugins/profile/SESSION/HOST.stallplane, which is where XProf
 * looks for the XSpace beside it.
 */
#pragma once

#include "base/error.h"

/* Makes a session that has never been used, since XProf caches by name, and its empty capture. */
MUST_CHECK struct error *run_create(const char *logdir, char **capture_path, int *capture_fd);

/* Jobs often clear their log directory as they start. If this one did, copies the capture back. */
MUST_CHECK struct error *run_restore(const char *logdir, int capture_fd, char **capture_path);

/* Removes a capture that never began, and its session. */
void run_discard(const char *capture_path);

/* `run` is a capture, or any directory above one, which means the newest. */
MUST_CHECK struct error *run_find(const char *run, char **capture_path);

/* These return new strings. */
char *run_xspace_path(const char *capture_path);
/* The directory to give XProf. NULL if the capture is not in one. */
char *run_logdir(const char *capture_path);
/* This machine's name, in the form that XProf accepts as a file name. */
char *run_host_name(void);
