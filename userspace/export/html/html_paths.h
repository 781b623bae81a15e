// SPDX-License-Identifier: BSD-2-Clause
/* The critical path, as a row of the timeline. A summary keeps only its sums and its stalls. */
#pragma once

#include "export/html/html_data.h"
#include "export/timeline/timeline.h"

/* Analyses the capture again. The new plane has a row for each of the capture's loops, in order. */
MUST_CHECK struct error *html_add_paths(const struct html_capture *capture,
                                        struct timeline *timeline, struct plane **plane);
