// SPDX-License-Identifier: BSD-2-Clause
/* The entry points of the commands. Each gets its own arguments, and returns the exit status. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DEFAULT_LOGDIR "stallplane-logs"
#define EXIT_USAGE 2

int record_command(int argc, char **argv);
int report_command(int argc, char **argv);
int what_if_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int export_command(int argc, char **argv);
int import_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int daemon_command(int argc, char **argv);
int snapshot_command(int argc, char **argv);
int collect_command(int argc, char **argv);

/* Prints and destroys `error` unless it is NULL. Returns whether there was an error. */
bool complain(struct error *error);
