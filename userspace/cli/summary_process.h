// SPDX-License-Identifier: BSD-2-Clause
/* Publishes a live recording from a child, which follows a long one so that its summary is prompt.
 */
#pragma once

#include <stdio.h>

#include "cli/analysis_process.h"
#include "recording/live_recording.h"

/* Set the first five, and zero the rest. */
struct summary_process {
    struct live_recording *recording;
    FILE *out;
    bool shows_progress; /* otherwise only once a job of ours has ended */
    /* Runs in the child, and takes the outcome of publishing. Returns whether that was success. */
    bool (*on_published)(void *context, struct error *error);
    void *context;

    struct analysis_process process;
    bool is_following;
};

/* Call it every second or so while the recording goes on. */
void summary_process_keep_up(struct summary_process *summary);

/* Call it once the recording has stopped. The last two are as for analysis_wait. */
enum analysis_outcome summary_process_finish(struct summary_process *summary, struct job *job,
                                             int interrupt_fd);

/* For an outcome of ANALYSIS_INTERRUPTED or ANALYSIS_DIED; otherwise NULL. */
struct error *summary_process_error(const struct summary_process *summary,
                                    enum analysis_outcome outcome);
