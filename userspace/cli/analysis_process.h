// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs an analysis in a child process. An analysis can use much memory, and it shares the job's
 * memory limit. The child therefore gives up before the job runs short, and the OOM killer picks
 * the child first.
 */
#pragma once

#include "recording/job.h"

enum analysis_outcome {
    ANALYSIS_FALSE, /* `work` returned false */
    ANALYSIS_TRUE,  /* `work` returned true */
    ANALYSIS_INTERRUPTED,
    ANALYSIS_DIED, /* the child could not start, gave up for lack of memory, or was killed */
};

/* All zeros means that the analysis has not been started. */
struct analysis_process {
    pid_t pid;          /* -1 if the child could not be started */
    int fd;             /* the socket between parent and child */
    bool has_job_ended; /* the child learns the new value when the recording ends */
};

/*
 * Runs work(context) in a child. If the recording is still in progress, `work` must call
 * analysis_await_recording to learn when it ends.
 */
void analysis_start(struct analysis_process *process, bool (*work)(void *context), void *context,
                    bool has_job_ended);

/*
 * Called in the child. Waits briefly, and returns whether the recording is still in progress. Exits
 * the child if free memory is low.
 */
bool analysis_await_recording(struct analysis_process *process);

/*
 * Tells the child that the recording has ended, and waits for the result of `work`. The child is
 * killed if `interrupt_fd` (a signalfd, an eventfd, or -1) becomes readable after the job has
 * ended and half a second has passed with no signal. Earlier signals are meant for the job, and are
 * ignored. `job` may be NULL.
 */
enum analysis_outcome analysis_wait(struct analysis_process *process, struct job *job,
                                    int interrupt_fd);

/* Kills and reaps the child, if there is one. */
void analysis_cancel(struct analysis_process *process);
