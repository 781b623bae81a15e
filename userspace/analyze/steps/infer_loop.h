// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses, among the loops that a thread's stacks show it going round, the one whose iterations are
 * steps. The others are epochs around it, and samples or layers inside it.
 */
#pragma once

#include "analyze/core/step.h"

/* A loop needs this many iterations to be seen as one. */
#define MIN_ITERATIONS 5

enum loop_sample_kind {
    SAMPLE_ON_CPU,
    SAMPLE_IN_CALL,
    SAMPLE_JITTED,
    SAMPLE_OF_READ, /* from a pipe or socket, by a thread with no Python stacks */
};

/* Where a thread was at one moment. */
struct loop_sample {
    struct period period; /* an instant, except for a syscall */
    const struct stack *stack;
    uint16_t loop_frame; /* a stack record's `lap` */
    uint8_t kind;
    bool is_of_helper; /* marks give its job's steps, and none of them are this thread's */
};

struct inferred_loop {
    enum step_method method;
    uint64_t frame_key; /* the loop's function, and the line that calls it */
    uint32_t first_line, last_line;
    uint32_t work_line;         /* an iteration that gets no further is an inner loop's */
    const struct stack *anchor; /* may be NULL */
    uint64_t shortest_ns;       /* an iteration that is shorter is the same one, seen twice */
    bool works_in_iterator;     /* the loop only drives a generator, each turn of which is a step */
};

/* Returns false if no loop is convincing. */
bool infer_loop(const struct loop_sample *samples, size_t count, struct inferred_loop *guess);

/* Cuts a thread's samples into the iterations of one loop. A zeroed one is outside the loop. */
struct iteration_cutter {
    bool is_inside;
    bool has_worked;
    uint32_t earlier_line; /* than the guess's first; 0 if none has been seen */
    uint64_t start_ns;
    uint64_t seen_ns;
};

/* Returns the iteration that this sample ends, or an empty period. */
struct period cut_iteration(struct iteration_cutter *cutter, const struct inferred_loop *guess,
                            const struct loop_sample *sample);

/* When a change that this sample shows is likeliest to have happened, since `seen_ns`. */
uint64_t time_of_change(const struct loop_sample *sample, uint64_t seen_ns);
