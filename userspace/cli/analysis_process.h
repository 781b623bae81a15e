// SPDX-License-Identifier: BSD-2-Clause
/*
 * An analysis can take much memory, and a recording shares its limits with the job. So it runs in a
 * child that gives up before the job is short, and that the kernel kills first.
 */
#pragma once

#include "recording/job.h"

enum analysis_outcome {
    ANALYSIS_FALSE,
    ANALYSIS_TRUE,
    ANALYSIS_INTERRUPTED,
    ANALYSIS_DIED,
};

/* A zeroed one has not been started. */
struct analysis_process {
    pid_t pid; /* -1 if it could not be */
    int fd;    /* to the other side */
    bool has_job_ended;
};

/* `work` may begin while the recording goes on, if it then calls analysis_await_recording. */
void analysis_start(struct analysis_process *process, bool (*work)(void *context), void *context,
                    bool has_job_ended);

/* In the child: waits a moment, and says whether the recording goes on. It may exit instead. */
bool analysis_await_recording(struct analysis_process *process);

/*
 * Says that the recording is over, and waits for what `work` returns. It is given up if
 * `interrupt_fd`, a signalfd or an eventfd or -1, becomes readable once the job has ended: till
 * then a signal is the job's. `job` may be NULL.
 */
enum analysis_outcome analysis_wait(struct analysis_process *process, struct job *job,
                                    int interrupt_fd);

/* Does nothing if it is not running. */
void analysis_cancel(struct analysis_process *process);
