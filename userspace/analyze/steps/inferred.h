// SPDX-License-Identifier: BSD-2-Clause
/*
 * Steps that nothing marks, on one thread. It watches the thread until it can guess the loop,
 * cuts what it has seen into steps, and goes on cutting until the thread leaves that loop for good.
 */
#pragma once

#include "analyze/steps/infer_loop.h"
#include "analyze/steps/loop_state.h"

struct inferred_steps {
    struct loop_table *loops;
    const struct thread *thread;
    const struct period_set *inputs;        /* a DataLoader's, as when one feeds JAX */
    VECTOR(struct loop_sample) unexplained; /* since the last step */
    uint64_t guessed_ns;                    /* when it last tried */
    bool calls_jax;
    struct loop_guess guess;
    struct iteration_cutter cutter;
    struct loop_state *state; /* NULL until it has guessed */
};

void inferred_steps_deinit(struct inferred_steps *finder);
void inferred_steps_add(struct inferred_steps *finder, struct loop_sample sample);

/* The time until then turns out to have marked steps. */
void inferred_steps_give_up(struct inferred_steps *finder, uint64_t until_ns);

void inferred_steps_finish(struct inferred_steps *finder, bool has_ended);

/* NEVER if it needs no records. */
uint64_t inferred_steps_needs_from(const struct inferred_steps *finder);
