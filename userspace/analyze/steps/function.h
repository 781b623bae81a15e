// SPDX-License-Identifier: BSD-2-Clause
/*
 * Steps from the calls of the Python function that --step-function names, on one thread. A step
 * runs from one call to the next. A call is new if the last stack was outside the function, or if a
 * frame around it has gone round a loop since.
 */
#pragma once

#include "analyze/steps/infer_loop.h"
#include "analyze/steps/loop_state.h"

struct function_steps {
    struct loop_table *loops;
    const struct thread *thread;
    const struct period_set *inputs;
    struct loop_state *state; /* NULL until the first call */
    /* For `while True: step()`, where only the function's own frame shows that it began again. */
    struct loop_state *restarts;
    bool is_inside;
    uint64_t caller_line;
    uint64_t seen_ns;
    uint64_t inside_ns; /* when it was last seen in the function */
    size_t samples;
};

void function_steps_add(struct function_steps *finder, const char *name,
                        const struct loop_sample *sample);
void function_steps_finish(struct function_steps *finder, bool has_ended);
