// SPDX-License-Identifier: BSD-2-Clause
/*
 * Exports the timeline as Chrome trace events, which Perfetto opens. docs/reference/exports.md
 * describes the contents.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/*
 * Reads the capture again. If detail was left out, `omission` gets a new string that says so, which
 * is also in the file. Otherwise it gets NULL.
 */
MUST_CHECK struct error *chrome_write(const struct summary *summary, struct capture_reader *reader,
                                      uint64_t event_budget, FILE *out, char **omission);
