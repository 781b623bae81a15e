// SPDX-License-Identifier: BSD-2-Clause
/* The XSpace that XProf and TensorBoard open. docs/reference/xprof.md says what is in it. */
#pragma once

#include "analyze/summary/summary.h"

/* XProf's trace viewer starts to hide events above this, and takes about 0.25 GiB for them. */
#define XSPACE_EVENT_BUDGET 500000

/* Where a capture lies on a time axis that it shares with others. */
struct xspace_alignment {
    uint64_t delay_ns;    /* from the origin to its start */
    uint64_t realtime_ns; /* at the origin */
};

/*
 * Reads the capture a second time, and writes a file. `place` is NULL for a capture on its own. If
 * detail had to be left out, `omission` gets a sentence that says so, as the file does; else NULL.
 */
MUST_CHECK struct error *xspace_save(const struct summary *summary, struct capture_reader *reader,
                                     uint64_t event_budget, const struct xspace_alignment *place,
                                     const char *path, char **omission);
