// SPDX-License-Identifier: BSD-2-Clause
/* A thread that is stuck, and the root of it. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/hangs/hang_causes.h"
#include "model/model.h"

struct rank_process;

struct hang {
    const struct hang_cause_info *info;
    const struct thread *stuck;
    struct period period; /* inside the recording */
    uint64_t length_ns;   /* which may reach back before it */
    bool was_interrupted;
    bool is_training;
    bool is_repeat; /* an earlier hang's evidence tells of this one too */
    size_t steps;   /* that its loop made; 0 if it has none */
    bool has_step;  /* the one after a loop's last */
    int64_t step_number;

    const struct stack *stuck_in;
    const struct thread *root_thread; /* the thread at the root of it, which may be the stuck one */
    struct long_wait wait;            /* the culprit's; only stacks, if it is running */
    const struct unfinished_op *unfinished; /* what its GPU has long been running; or NULL */
    const char *headline;                   /* these two are from the join of ranks; or NULL */
    const struct rank_process *absent;
    size_t co_waiters;
    struct evidence evidence;
    struct where where;
};

typedef VECTOR(struct hang) hang_list;

static inline bool hang_is(const struct hang *hang, enum hang_cause cause)
{
    return hang->info == &hang_cause_info[cause];
}
