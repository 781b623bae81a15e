// SPDX-License-Identifier: BSD-2-Clause
/* The exports that need no seeking, and so may go to a pipe. Each analyses the run first. */
#pragma once

#include "cli/commands.h"

/* These two are compressed if the path ends in .gz. */
MUST_CHECK struct error *run_write_chrome(struct run *run, const char *path, uint64_t event_budget);
MUST_CHECK struct error *run_write_folded(struct run *run, const char *path);

MUST_CHECK struct error *run_write_pprof(struct run *run, const char *path);
