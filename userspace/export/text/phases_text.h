// SPDX-License-Identifier: BSD-2-Clause
/* The time outside the steps, in the text report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* Returns a new string such as " ran for 96 s: start-up 21 s,", to follow the job's name. */
char *describe_run(const struct summary *summary);

/* Prints a line for start-up, and for other phases outside loops that take much of the run. */
void print_phases(FILE *out, const struct summary *summary);

/* Prints the functions with the most CPU time. This is for a recording with no steps. */
void print_busy_functions(FILE *out, const struct summary *summary);
