// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the result of `stallplane diff` as text or as JSON. `limit_percent` points to the value of
 * --fail-over, the slowdown above which the command fails. It is NULL without that option.
 */
#pragma once

#include <stdio.h>

#include "analyze/diff/comparison.h"

#define DIFF_FORMAT 1 /* the version in the JSON's `format` field */

void diff_write_text(const struct comparison *comparison, const double *limit_percent, FILE *out);

/* Follows formats/diff.schema.json. */
void diff_write_json(const struct comparison *comparison, const double *limit_percent, FILE *out);
