// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lays a job's lost time at the door of causes, for the metrics. Marks alone say how much is lost.
 * The cause comes from a closer look: for the steps that it saw, and for those that are like them.
 */
#pragma once

#include "base/vector.h"
#include "daemon/verdict.h"

#define LEDGER_PATTERNS 4

typedef void stall_sink(void *context, enum part cause, uint64_t lost_ns);

/* Fill in the first two. */
struct ledger {
    stall_sink *sink;
    void *context;
    struct pattern patterns[LEDGER_PATTERNS]; /* the newest first */
    VECTOR(struct stretch) held;              /* for a verdict that is on its way */
    struct period settled;                    /* entered already, from a look or a hang */
    bool is_hung;
    enum part hang_cause;
};

void ledger_deinit(struct ledger *ledger);

void ledger_hold(struct ledger *ledger, const struct stretch *stretch);

/* Enters what is held. Call it when no verdict is awaited. */
void ledger_release(struct ledger *ledger);

/* `last_step_ns` is when the job's last step ended, and so where a hang began. */
void ledger_learn(struct ledger *ledger, const struct verdict *verdict, uint64_t last_step_ns);

/* A hang has no steps, so its time is entered as it passes. */
void ledger_extend_hang(struct ledger *ledger, uint64_t now_ns);
