// SPDX-License-Identifier: BSD-2-Clause
/* The report's sentence on host memory. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* Prints nothing if memory was not measured. */
void print_memory(FILE *out, const struct summary *summary);
