// SPDX-License-Identifier: BSD-2-Clause
/* The report, for people and for programs. */
#pragma once

#include <stdio.h>

#include "analyze/summary.h"

#define REPORT_FORMAT 1

/* `viewer_command` opens this run in XProf; NULL if that cannot be said. */
void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out);

/* Follows formats/report.schema.json. */
void report_write_json(const struct summary *summary, const char *viewer_command, FILE *out);
