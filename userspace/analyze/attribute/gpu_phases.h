// SPDX-License-Identifier: BSD-2-Clause
/* Cuts a step into phases, in each of which its process's GPUs are in one state. */
#pragma once

#include "analyze/window/gpu_window.h"

/* Where several hold at once, the first of them is the state. */
enum phase_state {
    PHASE_WORKING,
    PHASE_COPYING,      /* pageable memory */
    PHASE_COLLECTIVE,   /* only collectives run */
    PHASE_TRANSFERRING, /* pinned memory */
    PHASE_QUEUED,       /* nothing runs, though a launch has returned */
    PHASE_STAGING,      /* nothing runs, and a thread is in the call of a pageable copy */
    PHASE_EMPTY,        /* a gap: the GPU waits for the host */
};

/* The pointers are into the window, and may be NULL. */
struct gpu_phase {
    struct period period;
    enum phase_state state;
    const struct past_op *op;    /* the copy; for a gap or queued work, the next to run */
    const struct gpu_call *wait; /* the call that holds a launcher */
    enum hold_reason wait_reason;
    struct period gap; /* the whole of it within the step, for a gap or for queued work */
};

struct gpu_phases {
    VECTOR(struct gpu_phase) all; /* they tile the step */

    /* The step thread, and those that launch a fair share of the step's work, as autograd's do. */
    VECTOR(const struct thread *) launchers;
};

void gpu_phases_find(const struct gpu_window *window, const struct thread *step_thread,
                     struct period step, struct gpu_phases *phases);
void gpu_phases_deinit(struct gpu_phases *phases);

bool is_launcher(const struct gpu_phases *phases, const struct thread *thread);
