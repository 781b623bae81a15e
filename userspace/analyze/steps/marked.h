// SPDX-License-Identifier: BSD-2-Clause
/* Steps that are marked: with the API, with NVTX ranges, by a native function or by an import. One
 * per thread. */
#pragma once

#include "analyze/steps/loop_state.h"
#include "model/observer.h"

struct marked_loop {
    struct loop_state *state;
    int64_t number;
    uint64_t span_serial;
};

struct marked_steps {
    struct loop_table *loops;
    const struct thread *thread;
    struct period_set *inputs;
    struct marked_loop api;
    struct marked_loop nvtx;
    struct marked_loop imported;
    struct marked_loop function;
    bool is_in_input;
    uint64_t input_start_ns;
};

void marked_steps_mark(struct marked_steps *finder, const struct record *record);

/* `step_range` is the name that the user gave, or NULL for the usual ones. */
void marked_steps_span_begin(struct marked_steps *finder, const struct span *span,
                             const char *step_range);
void marked_steps_span_end(struct marked_steps *finder, const struct span *span);

/* The thread has made its last mark, and ended by `latest_ns`. */
void marked_steps_finish(struct marked_steps *finder, uint64_t latest_ns);
