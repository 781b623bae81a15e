// SPDX-License-Identifier: BSD-2-Clause
/* One loop in the text report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* How much evidence is printed. The report uses the most detail that fits on one screen. */
enum text_detail {
    DETAIL_FULL,
    DETAIL_LESS,
    DETAIL_LITTLE,
    DETAIL_MINIMAL,
};

/*
 * Prints the loop in full. For the first loop, also prints the phases outside the loops, unless the
 * report is limited to some steps or covers a host or cgroup.
 */
void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop, enum text_detail detail);

/* Prints only the loop's heading and verdict. */
void print_loop_in_brief(FILE *out, const char *title, const struct summary *summary,
                         const struct loop_summary *loop);
