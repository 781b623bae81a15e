// SPDX-License-Identifier: BSD-2-Clause
/* The GPU's lines of the text report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

void print_loop_gpu(FILE *out, const struct loop_summary *loop);
/* Prints the busiest GPU's totals and its top kernels. */
void print_top_kernels(FILE *out, const struct summary *summary);
void print_devices(FILE *out, const struct summary *summary);
