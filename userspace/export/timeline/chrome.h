// SPDX-License-Identifier: BSD-2-Clause
/* The timeline as Chrome's trace events, which Perfetto opens. docs/reference/exports.md says what
 * is in it.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/*
 * Reads the capture again. If detail had to be left out, `omission` gets a sentence that says so,
 * as the file does; else NULL.
 */
MUST_CHECK struct error *chrome_write(const struct summary *summary, struct capture_reader *reader,
                                      uint64_t event_budget, FILE *out, char **omission);
