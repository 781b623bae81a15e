// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads back the steps of a summary with their segments, which come from the summary's temporary
 * file, the spool (step_spool.h). If there is no spool, or it ran out of room, the capture is
 * analysed again.
 */
#pragma once

#include "analyze/summary/summary.h"

/* Either function may be NULL. */
struct reader_sinks {
    /*
     * `loop` and `step` point into the summary, and the segments add up to the step's categories.
     */
    void (*step)(void *context, const struct loop_summary *loop, const struct step *step,
                 const segment_list *segments);
    record_sink *host_op; /* receives an imported profile's operators */
    void *context;
};

/* Each loop's steps are delivered in order. */
MUST_CHECK struct error *read_steps_again(const struct summary *summary,
                                          struct capture_reader *reader, struct reader_sinks sinks);
