// SPDX-License-Identifier: BSD-2-Clause
/* For the commands that take several RUNs, each of which may hold several captures. */
#pragma once

#include "analyze/summary/capture_set.h"
#include "capture/run_directory.h"

/* Each capture once, in the order given. */
MUST_CHECK struct error *runs_find(char *const *runs, size_t count, struct capture_list *captures);

/* Each capture stays open. */
void runs_raise_file_limit(void);

/* `set` starts zeroed, but for the steps that are wanted. The second does the first too. */
void runs_open(const struct capture_list *captures, struct capture_set *set);
MUST_CHECK struct error *runs_analyse(const struct capture_list *captures, struct capture_set *set);

/* The arguments, quoted; or a placeholder if there are many. */
char *runs_for_shell(char *const *runs, size_t count);

/* A shell command that shows them all in XProf. */
char *runs_viewer_command(char *const *runs, size_t count, const struct capture_set *set);

/*
 * Writes an XSpace for each capture, so that XProf opens the hosts as one run: in a new session of
 * `logdir`, or beside the captures if that is NULL. What would spoil that run gets its own session.
 */
MUST_CHECK struct error *runs_write_xspaces(const struct capture_set *set, const char *logdir,
                                            uint64_t event_budget);
