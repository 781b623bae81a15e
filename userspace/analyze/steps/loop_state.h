// SPDX-License-Identifier: BSD-2-Clause
/*
 * A loop while it is being analysed. A finder says where its steps begin and end; they then wait
 * here until the records that account for them have arrived.
 */
#pragma once

#include "analyze/attribute/activity_labels.h"
#include "analyze/attribute/gpu_gaps.h"

#define NEVER UINT64_MAX
#define RECENT_VALUES 9
/* How far before a step we look, for the work on its batch. */
#define LOOK_BACK_NS (5 * SECOND)
/* How long a thread's past is kept for a first step that may never come, as in a loader's worker.
 */
#define UNCLAIMED_TIMEOUT_NS (120 * SECOND)
/* After a longer pause than this, a loop's next step does not account for the pause. */
#define LONGEST_GAP_NS (1800 * SECOND)

/* The last few values of something, for their median. */
struct recent {
    uint64_t values[RECENT_VALUES];
    size_t count;
};

void recent_add(struct recent *recent, uint64_t value);
uint64_t recent_median(const struct recent *recent); /* 0 if there are none */

/* When marks say that a thread was at each of these. */
struct thread_marks {
    struct period_set inputs;
    struct period_set optimizer;
    struct period_set evaluations;
};

struct found_step {
    int64_t number;
    struct period period;
    bool may_have_input;   /* false where the finder knows that it cannot see the fetch */
    bool is_counted;       /* its number is ours, and not the job's */
    uint64_t free_from_ns; /* where another loop's steps end, if they came just before */
};

struct loop_state {
    struct loop loop;
    const struct period_set *inputs; /* when its thread or dataset waited for input */
    bool has_had_input;              /* until then, its fetches are unmarked */
    uint64_t open_ns;    /* no step that is yet to be found starts earlier; NEVER if none is open */
    bool has_ended;      /* no step is to come, but for any that is waiting or open */
    bool is_unconfirmed; /* nothing yet shows that a first step will come */
    int64_t steps_found;
    VECTOR(struct found_step) waiting;
    size_t yielded;      /* of those, while they are being accounted */
    struct recent tails; /* from the last mark in a step to its end */

    /* What accounting for its steps has learnt. */
    struct period last_step;
    int64_t skipped_steps; /* for lack of detail */
    struct recent lengths;
    struct activity_state activities;
    struct sync_debts debts;
};

struct loop_table {
    VECTOR(struct loop_state *) loops;
    VECTOR(struct loop_state *) busy; /* those with steps waiting */
};

struct loop_state *loop_create(struct loop_table *table, const struct thread *thread,
                               enum step_method method, const struct period_set *inputs);
void loop_table_deinit(struct loop_table *table);

/* `last_mark_ns` is the last thing seen in the step. An empty step is ignored. */
void loop_add_step(struct loop_table *table, struct loop_state *state, struct found_step step,
                   uint64_t last_mark_ns);

/* The number of a step that nobody numbered. */
static inline int64_t loop_next_number(const struct loop_state *state)
{
    return state->steps_found + 1;
}

/* Where a last step ends that nothing follows: as typical ones did, never at the process's exit. */
uint64_t loop_typical_end(const struct loop_state *state, uint64_t last_mark_ns,
                          uint64_t latest_ns);

/* How far before a wait the work on its batch may have begun. `state` may be NULL. */
uint64_t loop_look_back_ns(const struct loop_state *state);

/* The start of the first step that is yet to be accounted, or NEVER. */
uint64_t loop_next_start_ns(const struct loop_state *state);

/* The same, but of the gap before a step that may yet come. */
uint64_t loop_needs_from(const struct loop_state *state, uint64_t now_ns);
