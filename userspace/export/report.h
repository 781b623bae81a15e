// SPDX-License-Identifier: BSD-2-Clause
/* Writes the report, as text or as JSON. */
#pragma once

#include <stdio.h>

#include "analyze/summary/capture_set.h"

#define REPORT_FORMAT 1 /* the version in the JSON's `format` field */

/* `viewer_command` is the command that opens this run in XProf, or NULL if there is none. */
void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out);

/* Follows formats/report.schema.json. */
void report_write_json(const struct summary *summary, const char *viewer_command, FILE *out);

/* These write one report for several captures, and read the captures again. */
MUST_CHECK struct error *capture_set_write_text(const struct capture_set *set,
                                                const char *viewer_command, FILE *out);
MUST_CHECK struct error *capture_set_write_json(const struct capture_set *set,
                                                const char *viewer_command, FILE *out);

/* Both text reports, for one capture and for several, print these sections. */
void print_hangs(FILE *out, const struct summary *summary);
void print_viewer(FILE *out, const char *viewer_command);
