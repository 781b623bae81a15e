// SPDX-License-Identifier: BSD-2-Clause
/*
 * Time by stack: each step's critical path or, in a recording with no steps, all of every thread's
 * time. Samples are handed on at once, so only the distinct stacks are kept.
 */
#pragma once

#include "analyze/flames/flame_table.h"
#include "analyze/summary/summary.h"

enum flame_state {
    FLAME_RUNNING,
    FLAME_WAITING,
    FLAME_UNSEEN, /* nothing recorded says which */
    FLAME_STATES,
};
extern const char *const flame_state_names[FLAME_STATES];

/*
 * The samples of a step add up to its categories_ns, cause by cause, but for those between steps.
 * With no steps, those of a thread add up to its time.
 */
struct flame_sample {
    const struct loop_summary *loop; /* the summary's; NULL if that has none */
    const struct step *step;         /* the loop's, warm-up or not */
    bool is_between_steps;           /* in the gap before the step */
    enum category cause;
    enum flame_state state;
    const struct thread *thread;     /* the summary's; NULL if none is to blame */
    const char *resource;            /* may be NULL; lasts as long as the table */
    const struct flame_stack *stack; /* NULL if none was seen */
    uint64_t time_ns;
    enum activity activity; /* as in a loop's activities_ns */
};

/* Like samples of one step come as one. A loop's steps come in order. */
typedef void flame_sink(void *context, const struct flame_sample *sample);

MUST_CHECK struct error *flames_read(const struct summary *summary, struct capture_reader *reader,
                                     struct flame_table *table, flame_sink *sink, void *context);
