// SPDX-License-Identifier: BSD-2-Clause
/* The XSpace that XProf and TensorBoard open. docs/xprof.md says what is in it. */
#pragma once

#include <stdio.h>

#include "analyze/summary.h"

/* XProf's trace viewer starts to hide events above this, and takes about 0.25 GiB for them. */
#define XSPACE_EVENT_BUDGET 500000

/*
 * Reads the capture a second time. `out` must be seekable. If detail had to be left out, `omission`
 * gets a sentence that says so, as the file does; else NULL.
 */
MUST_CHECK struct error *xspace_write(const struct summary *summary, struct capture_reader *reader,
                                      uint64_t event_budget, FILE *out, char **omission);
