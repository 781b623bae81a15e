// SPDX-License-Identifier: BSD-2-Clause
/*
 * Publishes a live recording from a child process. The child analyses a long capture while it
 * grows, so that the summary appears soon after the recording ends.
 */
#pragma once

#include <stdio.h>

#include "cli/analysis_process.h"
#include "recording/live_recording.h"

/* The caller sets the fields up to `context`, and zeroes the rest. */
struct summary_process {
    struct live_recording *recording;
    FILE *out;
    bool shows_progress; /* if false, progress is shown only after the job has ended */
    /*
     * Takes ownership of the error from publishing, and returns whether publishing succeeded. Runs
     * in the child, except when the capture's file cannot be restored (see run_restore).
     */
    bool (*on_published)(void *context, struct error *error);
    void *context;

    struct analysis_process process;
    bool is_following; /* the child was started on a capture that is still growing */
};

/* Starts the child once the capture has grown to FOLLOW_LAG_BYTES. Call this about every second. */
void summary_process_start_if_long(struct summary_process *summary);

/*
 * Waits for the summary after the recording has stopped. See analysis_wait for `job` and
 * `interrupt_fd`.
 */
enum analysis_outcome summary_process_finish(struct summary_process *summary, struct job *job,
                                             int interrupt_fd);

/* Returns the error to show for ANALYSIS_INTERRUPTED or ANALYSIS_DIED, and NULL otherwise. */
struct error *summary_process_error(const struct summary_process *summary,
                                    enum analysis_outcome outcome);
