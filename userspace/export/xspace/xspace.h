// SPDX-License-Identifier: BSD-2-Clause
/* The XSpace that XProf and TensorBoard open. docs/reference/xprof.md says what is in it. */
#pragma once

#include "analyze/summary/summary.h"

/* Above this many events, XProf's trace viewer hides some. At this many, it uses about 0.25 GiB. */
#define XSPACE_EVENT_BUDGET 500000

/* Where a capture lies on a time axis that it shares with others. */
struct xspace_alignment {
    uint64_t delay_ns;    /* from the axis's origin to the capture's start */
    uint64_t realtime_ns; /* the wall-clock time at the origin */
};

/*
 * Reads the capture again, and writes an XSpace to `path`. `alignment` is NULL for a single
 * capture. If detail was left out, `omission` gets a new string that says so, which is also in the
 * file. Otherwise it gets NULL.
 */
MUST_CHECK struct error *xspace_save(const struct summary *summary, struct capture_reader *reader,
                                     uint64_t event_budget,
                                     const struct xspace_alignment *alignment, const char *path,
                                     char **omission);
