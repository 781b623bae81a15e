// SPDX-License-Identifier: BSD-2-Clause
/* Why the daemon looks closer at a job. */
#pragma once

/* In rising order of urgency. */
enum look_reason {
    LOOK_SCHEDULE,
    LOOK_NEW_JOB,
    LOOK_SLOW_STEP,
    LOOK_HANG,
    LOOK_REASONS,
};

static inline const char *look_reason_name(enum look_reason reason)
{
    static const char *const names[LOOK_REASONS] = {"schedule", "new_job", "slow_step", "hang"};

    return names[reason];
}
