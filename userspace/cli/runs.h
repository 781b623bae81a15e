// SPDX-License-Identifier: BSD-2-Clause
/* For the commands that take several RUNs, each of which may hold several captures. */
#pragma once

#include "analyze/summary/capture_set.h"
#include "capture/run_directory.h"

/* Lists the captures of all the runs, in the order given and without duplicates. */
MUST_CHECK struct error *runs_find(char *const *runs, size_t count, struct capture_list *captures);

/* Raises the limit on open files, because every capture of a set stays open. */
void runs_raise_file_limit(void);

/* Opens the captures into `set`, which must be all zeros apart from `wanted` and `spools_steps`. */
void runs_open(const struct capture_list *captures, struct capture_set *set);

/* Calls runs_open, and then analyses the set. */
MUST_CHECK struct error *runs_analyse(const struct capture_list *captures, struct capture_set *set);

/* Returns the runs quoted for a shell, or "RUN..." if there are many. The caller frees it. */
char *runs_for_shell(char *const *runs, size_t count);

/* Returns a shell command that opens all the runs in XProf. The caller frees it. */
char *runs_viewer_command(char *const *runs, size_t count, const struct capture_set *set);

/*
 * Writes an XSpace for each capture, so that XProf opens the hosts as one run. They go into a new
 * session of `logdir`, or beside the captures if `logdir` is NULL. A capture gets a session of its
 * own in two cases: it has no steps while others do; or `logdir` is given, the first job has
 * several ranks, and the capture is not part of that job.
 */
MUST_CHECK struct error *runs_write_xspaces(const struct capture_set *set, const char *logdir,
                                            uint64_t max_events);
