// SPDX-License-Identifier: BSD-2-Clause
/* Lines of JSON, for a database. docs/reference/exports.md has the columns, and deploy/sql the
 * tables. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* Changes only if a column goes or changes its meaning. */
#define ROWS_FORMAT 1

/* Reads the capture again if it has kernels. */
MUST_CHECK struct error *rows_write(const struct summary *summary, struct capture_reader *reader,
                                    const char *capture_path, FILE *out);
