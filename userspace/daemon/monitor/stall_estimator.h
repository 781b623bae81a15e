// SPDX-License-Identifier: BSD-2-Clause
/*
 * Attributes a job's lost time to causes, for the metrics. The monitor's marks say how much time is
 * lost, but not why. The causes come from detailed captures, and apply both to the steps that were
 * captured and to other steps with similar times. To "count" lost time is to pass it to the sink.
 * A "profile" here is a struct stall_profile: some captured steps, and their lost time by cause.
 */
#pragma once

#include "base/vector.h"
#include "daemon/monitor/process_result.h"

#define STALL_PROFILES 4

typedef void stall_sink(void *context, enum category cause, uint64_t lost_ns);

/* Set `sink` and `context`, and zero the rest. */
struct stall_estimator {
    stall_sink *sink;
    void *context;
    struct stall_profile profiles[STALL_PROFILES]; /* the newest first */
    /* Step windows that are not counted yet, since a detailed capture may soon explain them. */
    VECTOR(struct step_window) deferred;
    /* The latest period whose lost time was counted from a detailed capture or as a hang. */
    struct period counted;
    bool is_hung;
    enum category hang_cause;
};

void stall_estimator_deinit(struct stall_estimator *estimator);

/* Queues a window, to be counted at the next flush. */
void stall_estimator_defer(struct stall_estimator *estimator, const struct step_window *window);

/* Counts the deferred windows. Call this when no detailed capture is pending. */
void stall_estimator_flush(struct stall_estimator *estimator);

/*
 * Counts a detailed capture's lost time, and keeps its profiles to explain later windows.
 * `last_step_ns` is when the job's last step ended, and so when any hang began.
 */
void stall_estimator_learn(struct stall_estimator *estimator, const struct process_result *result,
                           uint64_t last_step_ns);

/* Counts a hang's time up to `now_ns`. A hang has no steps, so no window covers it. */
void stall_estimator_extend_hang(struct stall_estimator *estimator, uint64_t now_ns);
