// SPDX-License-Identifier: BSD-2-Clause
/* The time outside the steps, in the text report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* " ran for 96 s: start-up 21 s,", to go between the job's name and its steps. A new string. */
char *describe_run(const struct summary *summary);

/* A line for the start-up, and for each other kind of phase that takes much of the run. */
void print_phases(FILE *out, const struct summary *summary);

/* For a recording with no steps: the functions with the most CPU time. */
void print_busy_functions(FILE *out, const struct summary *summary);
