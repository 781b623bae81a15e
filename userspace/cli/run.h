// SPDX-License-Identifier: BSD-2-Clause
/* One capture that a command finds, opens and analyses. runs.h handles several together. */
#pragma once

#include "analyze/summary/summary.h"

struct run {
    bool picks_steps; /* if set, `steps` replaces the range that was given to `record` */
    struct step_numbers steps;
    bool spools_steps; /* see struct summary_options */
    char *capture_path;
    struct capture_reader *reader;
    struct summary summary;
};

/* Parses the argument of --steps. Exits on a usage error. */
struct argp_state;
struct step_numbers parse_steps_option(const char *text, struct argp_state *state);
#define STEPS_HELP "Only these steps, inclusive; either end may be left out"

/*
 * For run_open, the fields from `capture_path` on must be zero. Call run_deinit even if run_open or
 * run_analyse fails.
 */
MUST_CHECK struct error *run_open(struct run *run, const char *path);
MUST_CHECK struct error *run_analyse(struct run *run);
void run_deinit(struct run *run);
#define AUTO_RUN CLEANUP(run_deinit)

/* Prints a note on standard error if the timeline had to leave events out. */
MUST_CHECK struct error *run_write_xspace(struct run *run, const char *path, uint64_t max_events);

/*
 * Returns a shell command that opens the run in XProf, or NULL if the capture is in no log
 * directory. The command exports the XSpace first, unless the XSpace exists or `will_have_xspace`
 * is set. The caller frees the command.
 */
char *run_viewer_command(const struct run *run, bool will_have_xspace);
