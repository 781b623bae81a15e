// SPDX-License-Identifier: BSD-2-Clause
/* The report, for people and for programs. */
#pragma once

#include <stdio.h>

#include "analyze/summary/capture_set.h"

#define REPORT_FORMAT 1

/* `viewer_command` opens this run in XProf; NULL if that cannot be said. */
void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out);

/* Follows formats/report.schema.json. */
void report_write_json(const struct summary *summary, const char *viewer_command, FILE *out);

/* The same for many captures, which these read again. */
MUST_CHECK struct error *capture_set_write_text(const struct capture_set *set,
                                                const char *viewer_command, FILE *out);
MUST_CHECK struct error *capture_set_write_json(const struct capture_set *set,
                                                const char *viewer_command, FILE *out);

/* Parts of the text that both have. */
void print_hangs(FILE *out, const struct summary *summary);
void print_viewer(FILE *out, const char *viewer_command);
