// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a step into GPU phases: periods in which the process's GPUs stay in one state. They are
 * unrelated to a run's phases, such as start-up.
 */
#pragma once

#include "analyze/window/gpu_window.h"

/* If several states apply at once, the first in this list wins. */
enum phase_state {
    PHASE_WORKING,
    PHASE_COPYING,      /* copying pageable memory */
    PHASE_COLLECTIVE,   /* only collectives run */
    PHASE_TRANSFERRING, /* copying pinned memory */
    PHASE_QUEUED,       /* nothing runs, though a launch call has returned */
    PHASE_STAGING,      /* nothing runs, and a thread is in the call of a pageable copy */
    PHASE_EMPTY,        /* a gap: the GPU waits for the host */
};

/* The pointers are into the window, and may be NULL. */
struct gpu_phase {
    struct period period;
    enum phase_state state;
    /* The copy in progress; in PHASE_EMPTY or PHASE_QUEUED, the next op to run. */
    const struct past_op *op;
    const struct gpu_call *wait; /* the call that blocks a launcher thread */
    enum hold_reason wait_reason;
    /* In PHASE_EMPTY or PHASE_QUEUED, the extent of all adjacent phases in that state. */
    struct period gap;
};

struct gpu_phases {
    VECTOR(struct gpu_phase) all; /* in order, covering the whole step */

    /* The step thread, then the threads that launch much of the step's work, such as autograd's. */
    VECTOR(const struct thread *) launchers;
};

void gpu_phases_find(const struct gpu_window *window, const struct thread *step_thread,
                     struct period step, struct gpu_phases *phases);
void gpu_phases_deinit(struct gpu_phases *phases);

bool is_launcher(const struct gpu_phases *phases, const struct thread *thread);
