// SPDX-License-Identifier: BSD-2-Clause
/* One loop on the first screen: the verdict, where a step's time goes, and what to try. */
#pragma once

#include <stdio.h>

#include "analyze/summary.h"

void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop);

/* "in poll on pipe:[7]". Either may be NULL. Returns a new string. */
char *describe_wait(const char *syscall, const char *resource);
