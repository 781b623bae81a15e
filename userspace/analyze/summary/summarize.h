// SPDX-License-Identifier: BSD-2-Clause
/* Reads a capture once, and makes its summary. */
#pragma once

#include "analyze/summary/summary.h"

/* Zeroed options give the defaults. The pointers are borrowed. */
struct summary_options {
    const struct step_numbers *wanted; /* NULL for the steps that were asked for when recording */
    /*
     * Save the steps in a temporary file, so that read_steps_again need not analyse the capture
     * again.
     */
    bool spools_steps;

    /*
     * Set these if the capture is one of several. Their join numbers this capture's steps, and
     * divides its time in collectives among the causes.
     */
    const struct rank_set *ranks;
    size_t capture;
};

/* Deinit the summary even if this fails. */
MUST_CHECK struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                                      struct summary_options options);
