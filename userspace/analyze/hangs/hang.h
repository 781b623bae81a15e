// SPDX-License-Identifier: BSD-2-Clause
/* A hang: a thread that is stuck, and the root cause. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/hangs/hang_causes.h"
#include "model/model.h"

struct rank_process;

struct hang {
    const struct hang_cause_info *info;
    const struct thread *stuck;
    struct period period; /* clipped to the recording */
    uint64_t length_ns;   /* may include time before the recording */
    bool was_interrupted; /* a signal ended the wait */
    bool is_training;     /* the stuck thread has a loop, or seems to be a training thread */
    bool is_repeat;       /* an earlier hang's evidence covers this one too */
    size_t steps;         /* how many steps the stuck thread's loop completed; 0 with no loop */
    bool has_step;        /* step_number is known */
    int64_t step_number;  /* the number of the unfinished step */

    const struct stack *stuck_in;     /* the stuck thread's Python stack */
    const struct thread *root_thread; /* the root cause, which may be the stuck thread itself */
    /* root_thread's wait. If that thread is running, only the stacks are set. */
    struct long_wait wait;
    const struct unfinished_op *unfinished; /* the GPU operation that has not finished; or NULL */
    /* These two are set when ranks are compared, and are otherwise NULL. */
    const char *headline;              /* replaces describe_hang's usual text */
    const struct rank_process *absent; /* the rank that never reached the collective */
    size_t co_waiters;                 /* how many other threads wait for the same resource */
    struct evidence evidence;
    struct where where;
};

typedef VECTOR(struct hang) hang_list;

static inline bool hang_is(const struct hang *hang, enum hang_cause cause)
{
    return hang->info == &hang_cause_info[cause];
}
