// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waits that never ended, and the steps that they left unfinished. Most threads that sleep for ever
 * are merely idle, so only those that should be getting on are judged. docs/hangs.md has the rules.
 */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/hangs/hang_causes.h"

struct hang {
    const struct hang_words *words;
    const struct thread *stuck;
    struct period period; /* inside the recording */
    uint64_t length_ns;   /* which may reach back before it */
    bool was_interrupted;
    bool is_training;
    bool has_step; /* the one after a loop's last */
    int64_t step_number;

    const struct stack *stuck_in;
    const struct thread *culprit; /* the thread at the root of it, which may be the stuck one */
    struct long_wait wait;        /* the culprit's; only stacks, if it is running */
    size_t co_waiters;
    struct evidence evidence;
};

struct summary;

/* Fills in summary->hangs, the longest first. The loops must still have all their steps. */
void hangs_gather(struct summary *summary);
