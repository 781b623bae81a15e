// SPDX-License-Identifier: BSD-2-Clause
/*
 * Infers a thread's step loop from its stack samples. The samples usually show several nested
 * loops: epochs outside the steps, and data items or layers inside them.
 */
#pragma once

#include "analyze/core/step.h"

/* The fewest iterations that count as a loop. */
#define MIN_ITERATIONS 5

enum loop_sample_kind {
    SAMPLE_ON_CPU,
    SAMPLE_IN_CALL, /* at a syscall, a page fault or a mark */
    SAMPLE_JITTED,  /* at a call of a function that JAX compiled */
    SAMPLE_OF_READ, /* a read from a pipe or socket, by a thread with no Python stacks */
};

/* Where a thread was at one moment. */
struct loop_sample {
    struct period period; /* an instant, except for a syscall */
    const struct stack *stack;
    /*
     * The outermost frame that has begun a new loop iteration since the previous sample, counted
     * from 1; or 0. This is the stack record's `lap`.
     */
    uint16_t loop_frame;
    uint8_t kind;         /* enum loop_sample_kind */
    bool is_of_helper;    /* the job's steps are marked, but not on this thread */
    bool is_from_sampler; /* so short calls, and calls of jitted functions, go unseen */
};

struct inferred_loop {
    enum step_method method;
    uint64_t frame_key; /* identifies the loop's function and its call site */
    uint32_t first_line, last_line;
    /*
     * The first line that calls the step's work, or 0 if none is known. An iteration that does not
     * reach this line belongs to an inner loop.
     */
    uint32_t work_line;
    const struct stack *anchor; /* a stack from the body of the loop; may be NULL */
    uint64_t shortest_ns; /* a backward jump does not end an iteration that is shorter than this */
    /* The step's work is inside the fetch, or too short to be seen, so it need not be reached. */
    bool ends_at_every_jump;
};

/* Chooses the loop whose iterations are steps. Returns false if no loop is convincing. */
bool infer_loop(const struct loop_sample *samples, size_t count, struct inferred_loop *loop);

/* Splits a thread's samples into the iterations of one loop. Starts zeroed, outside the loop. */
struct iteration_cutter {
    bool is_inside;        /* the previous sample was in the loop */
    bool has_reached_work; /* the current iteration has reached the step's work */
    /* A line of the loop above its first_line; 0 if none has been seen. */
    uint32_t extended_first_line;
    uint64_t start_ns; /* of the current iteration */
    uint64_t seen_ns;  /* the end of the previous sample */
};

/* Returns the iteration that this sample ends, or an empty period. */
struct period cut_iteration(struct iteration_cutter *cutter, const struct inferred_loop *loop,
                            const struct loop_sample *sample);

/*
 * Estimates when a change happened that `sample` is the first to show. `seen_ns` is the end of the
 * previous sample.
 */
uint64_t time_of_change(const struct loop_sample *sample, uint64_t seen_ns);
