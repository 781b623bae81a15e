// SPDX-License-Identifier: BSD-2-Clause
/* One loop on the first screen: the verdict, where a step's time goes, and what to try. */
#pragma once

#include <stdio.h>

#include "analyze/summary.h"

void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop);

/* Only its steps and its verdict. */
void print_loop_in_brief(FILE *out, const char *title, const struct summary *summary,
                         const struct loop_summary *loop);
