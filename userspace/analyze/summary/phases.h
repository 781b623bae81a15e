// SPDX-License-Identifier: BSD-2-Clause
/* Divides the run into phases, and finds the functions that took most time in each. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "analyze/window/run_profile.h"
#include "model/model.h"

enum phase_kind {
    RUN_STARTUP,
    RUN_LOOP,
    /*
     * Between loops. Also before the first loop or after the last, if the job's start or end was
     * not recorded.
     */
    RUN_BETWEEN,
    RUN_SHUTDOWN,
    RUN_PHASE_KINDS,
};
extern const char *const phase_names[RUN_PHASE_KINDS];

#define TOP_FUNCTIONS 10

/* The time of one function, or of one whole activity. The frames last as long as the analysis. */
struct top_function {
    const char *activity;      /* "imports" or "compiling"; NULL for a function */
    const struct frame *frame; /* the function, at its costliest line */
    const struct frame *inner; /* the callee that has most of that line's time; may be NULL */
    uint64_t time_ns;
};

struct top_functions {
    struct top_function items[TOP_FUNCTIONS]; /* the most time first */
    size_t count;
};

struct run_phase {
    enum phase_kind kind;
    struct period period;
    struct top_functions top;
};

typedef VECTOR(struct run_phase) phase_list;

/*
 * Returns phases that cover the whole recording. Their boundaries come from the loops of one
 * process: the one that runs the first loop in `loops`. A recording with no loop has one phase.
 */
phase_list find_phases(const struct model *model, const struct run_profile *profile,
                       const loop_list *loops);

/* `stacks` holds times by stack, and must have been through time_totals_finish. */
struct top_functions top_functions_of(const struct time_totals *stacks);

/* Returns a new string: "load (data.py:7) in parse (json/decoder.py:3)", or "imports". */
char *describe_top_function(const struct top_function *function);
