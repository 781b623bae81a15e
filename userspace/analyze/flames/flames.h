// SPDX-License-Identifier: BSD-2-Clause
/*
 * Time by stack. A "sample" here is an amount of time with one stack, not a timer's sample. The
 * samples cover each step's critical path or, in a recording with no steps, all the time of every
 * thread. They go straight to a sink, so only the distinct stacks are stored.
 */
#pragma once

#include "analyze/flames/flame_table.h"
#include "analyze/summary/summary.h"

enum flame_state {
    FLAME_RUNNING,
    FLAME_WAITING,
    FLAME_UNSEEN, /* the recording does not say whether the thread ran or waited */
    FLAME_STATES,
};
extern const char *const flame_state_names[FLAME_STATES];

/*
 * For each category, a step's samples add up to the step's categories_ns, not counting samples with
 * is_between_steps. In a recording with no steps, a thread's samples add up to the thread's time.
 */
struct flame_sample {
    const struct loop_summary *loop; /* in the summary; NULL if the summary has no loops */
    const struct step *step;         /* one of the loop's steps, possibly a warm-up step */
    bool is_between_steps;           /* in the gap before the step */
    enum category cause;             /* any category, even one that is not lost time */
    enum flame_state state;
    const struct thread *thread;     /* in the summary; NULL if no thread is responsible */
    const char *resource;            /* may be NULL; lasts as long as the table */
    const struct flame_stack *stack; /* NULL if none was seen */
    uint64_t time_ns;
    enum activity activity; /* as in a loop's activities_ns */
};

/* Samples of one step that differ only in time_ns are merged. Each loop's steps come in order. */
typedef void flame_sink(void *context, const struct flame_sample *sample);

MUST_CHECK struct error *flames_read(const struct summary *summary, struct capture_reader *reader,
                                     struct flame_table *table, flame_sink *sink, void *context);
