// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the report as one HTML file. The page's sources are in page/, and docs/reference/html.md
 * describes the result.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary/capture_set.h"

/*
 * Both functions read captures again to build the timelines. Unless the summary was made with the
 * `spools_steps` option, they also repeat the analysis to get the critical paths.
 */
MUST_CHECK struct error *report_write_html(const struct summary *summary,
                                           struct capture_reader *reader, FILE *out);
MUST_CHECK struct error *capture_set_write_html(const struct capture_set *set, FILE *out);
