// SPDX-License-Identifier: BSD-2-Clause
/* The commands, and what they share. Each gets its own arguments, and returns the exit status. */
#pragma once

#include "analyze/summary/summary.h"

#define DEFAULT_LOGDIR "stallplane-logs"
#define EXIT_USAGE 2

int record_command(int argc, char **argv);
int report_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int export_command(int argc, char **argv);
int import_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int daemon_command(int argc, char **argv);
int collect_command(int argc, char **argv);

/* Prints and destroys the error, if there is one. Returns whether there was. */
bool complain(struct error *error);

/* A capture that has been found, opened and analysed. */
struct run {
    bool picks_steps; /* else those that were asked for when recording */
    struct step_numbers steps;
    bool spools_steps; /* as in summary_options */
    char *capture_path;
    struct capture_reader *reader;
    struct summary summary;
};

/* For the option --steps. Exits if the text is wrong. */
struct argp_state;
struct step_numbers parse_steps_option(const char *text, struct argp_state *state);
#define STEPS_HELP "Only these steps, inclusive; either end may be left out"

/* Start from a zeroed run, and deinit it even if this fails. */
MUST_CHECK struct error *run_open(struct run *run, const char *path);
MUST_CHECK struct error *run_analyse(struct run *run);
void run_deinit(struct run *run);
#define AUTO_RUN CLEANUP(run_deinit)

/* Says on standard error if the timeline had to leave something out. */
MUST_CHECK struct error *run_write_xspace(struct run *run, const char *path, uint64_t event_budget);

/* A shell command that shows the run in XProf, writing its XSpace first if it has none. */
char *run_viewer_command(const struct run *run, bool is_xspace_coming);
