// SPDX-License-Identifier: BSD-2-Clause
/* A comparison, for people and for programs. `limit_percent` is that of --fail-over, or NULL. */
#pragma once

#include <stdio.h>

#include "analyze/diff/comparison.h"

#define DIFF_FORMAT 1

void diff_write_text(const struct comparison *comparison, const double *limit_percent, FILE *out);

/* Follows formats/diff.schema.json. */
void diff_write_json(const struct comparison *comparison, const double *limit_percent, FILE *out);
