// SPDX-License-Identifier: BSD-2-Clause
/* One loop in the text report. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"

/* How much evidence is printed. A screen takes the first that fits. */
enum text_detail {
    DETAIL_FULL,
    DETAIL_LESS,
    DETAIL_LITTLE,
    DETAIL_MINIMAL,
};

/* The first loop also tells of the time before and after it. */
void print_loop(FILE *out, const char *title, const struct summary *summary,
                const struct loop_summary *loop, enum text_detail detail);

/* Only its heading and its verdict. */
void print_loop_in_brief(FILE *out, const char *title, const struct summary *summary,
                         const struct loop_summary *loop);
