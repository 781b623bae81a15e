// SPDX-License-Identifier: BSD-2-Clause
/* The report as one HTML file. Its page is in userspace/export/html/page, and
 * docs/reference/html.md describes it. */
#pragma once

#include <stdio.h>

#include "analyze/summary/capture_set.h"

/* Both read a capture again for its timeline. Set spools_steps to save further readings. */
MUST_CHECK struct error *report_write_html(const struct summary *summary,
                                           struct capture_reader *reader, FILE *out);
MUST_CHECK struct error *capture_set_write_html(const struct capture_set *set, FILE *out);
