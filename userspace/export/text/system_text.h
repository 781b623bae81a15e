// SPDX-License-Identifier: BSD-2-Clause
/* The tables of a host's or a cgroup's report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

void print_system(FILE *out, const struct summary *summary, const struct system_view *view);
