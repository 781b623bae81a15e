// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lays a job's lost time at the door of causes, for the metrics. Marks alone say how much is lost.
 * The cause comes from a closer look: for the steps that it saw, and for those that are like them.
 */
#pragma once

#include "base/vector.h"
#include "daemon/monitor/process_result.h"

#define STALL_PROFILES 4

typedef void stall_sink(void *context, enum category cause, uint64_t lost_ns);

/* Fill in the first two. */
struct stall_estimator {
    stall_sink *sink;
    void *context;
    struct stall_profile profiles[STALL_PROFILES]; /* the newest first */
    VECTOR(struct step_window) deferred;           /* for a verdict that is on its way */
    struct period counted;                         /* entered already, from a look or a hang */
    bool is_hung;
    enum category hang_cause;
};

void stall_estimator_deinit(struct stall_estimator *stall_estimator);

void stall_estimator_defer(struct stall_estimator *stall_estimator,
                           const struct step_window *window);

/* Enters what is held. Call it when no verdict is awaited. */
void stall_estimator_flush(struct stall_estimator *stall_estimator);

/* `last_step_ns` is when the job's last step ended, and so where a hang began. */
void stall_estimator_learn(struct stall_estimator *stall_estimator,
                           const struct process_result *verdict, uint64_t last_step_ns);

/* A hang has no steps, so its time is entered as it passes. */
void stall_estimator_extend_hang(struct stall_estimator *stall_estimator, uint64_t now_ns);
