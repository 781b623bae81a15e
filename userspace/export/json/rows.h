// SPDX-License-Identifier: BSD-2-Clause
/*
 * Exports lines of JSON for loading into a database. docs/reference/exports.md lists the columns,
 * and userspace/deploy/sql defines the tables.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* Increase this only if a column is removed or changes its meaning. */
#define ROWS_FORMAT 1

/* If the capture has GPU kernels, reads it a second time to sum them. */
MUST_CHECK struct error *rows_write(const struct summary *summary, struct capture_reader *reader,
                                    const char *capture_path, FILE *out);
