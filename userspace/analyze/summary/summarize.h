// SPDX-License-Identifier: BSD-2-Clause
/* Reads a capture once, and makes its summary. */
#pragma once

#include "analyze/summary/summary.h"

/* A zeroed one gives the defaults. The pointers are borrowed. */
struct summary_options {
    const struct step_numbers *wanted; /* NULL for the steps that were asked for when recording */
    bool spools_steps;                 /* saves replay_steps from analysing the capture again */

    /* For one capture of many: their join, by which its steps are numbered and its waits split. */
    const struct rank_set *ranks;
    size_t capture;
};

/* Deinit the summary even if this fails. */
MUST_CHECK struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                                      struct summary_options options);
