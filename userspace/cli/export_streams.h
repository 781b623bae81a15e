// SPDX-License-Identifier: BSD-2-Clause
/* The exports that need no seeking, and so may go to a pipe. Each analyses the run first. */
#pragma once

#include "analyze/summary/capture_set.h"
#include "cli/commands.h"

/* These three are compressed if the path ends in .gz. */
MUST_CHECK struct error *run_write_chrome(struct run *run, const char *path, uint64_t event_budget);
MUST_CHECK struct error *run_write_folded(struct run *run, const char *path);
MUST_CHECK struct error *run_write_rows(struct run *run, const char *path);

MUST_CHECK struct error *run_write_pprof(struct run *run, const char *path);

/* Of a set that has been analysed. */
MUST_CHECK struct error *runs_write_rows(const struct capture_set *set, const char *path);
