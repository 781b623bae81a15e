// SPDX-License-Identifier: BSD-2-Clause
/*
 * An analysis can take much memory, and `record` shares its limits with the job. So it runs in a
 * child that gives up before the job is short, and that the kernel kills first.
 */
#pragma once

#include "collect/job.h"

enum analysis_outcome {
    ANALYSIS_FALSE,
    ANALYSIS_TRUE,
    ANALYSIS_INTERRUPTED,
    ANALYSIS_DIED,
};

/*
 * Waits for what `work` returns. It is given up if `interrupt_fd`, a signalfd or an eventfd or -1,
 * becomes readable once the job has ended: till then a signal is the job's. `job` may be NULL.
 */
enum analysis_outcome analyse_apart(bool (*work)(void *context), void *context, struct job *job,
                                    int interrupt_fd);
