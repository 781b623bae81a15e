// SPDX-License-Identifier: BSD-2-Clause
/*
 * The state of a loop during analysis. A step source's finder (see step_source.h) reports where
 * each step begins and ends. The step is then queued here until all the records that are needed to
 * account for its time have arrived.
 */
#pragma once

#include "analyze/attribute/activity_labels.h"
#include "analyze/attribute/gpu_gaps.h"

#define NEVER UINT64_MAX
#define RECENT_VALUES 9
/*
 * This has two uses. The analysis keeps up to this much data from before the earliest time that a
 * loop needs. And loop_look_back_ns uses it as the step time, if the real one is longer or unknown.
 */
#define LOOK_BACK_NS (5 * SECOND)
/*
 * How long the analysis keeps the data of a thread that has not yet run a step. Some threads, such
 * as a loader's workers, never run one.
 */
#define FIRST_STEP_TIMEOUT_NS (120 * SECOND)
/* A longer gap between two steps is left out of the accounting. */
#define LONGEST_GAP_NS (1800 * SECOND)

/* The last few values of a series, kept for their median. */
struct recent {
    uint64_t values[RECENT_VALUES];
    size_t count;
};

void recent_add(struct recent *recent, uint64_t value);
uint64_t recent_median(const struct recent *recent); /* 0 if there are none */

/* The periods that a thread spent in each of these activities, according to marks. */
struct thread_marks {
    struct period_set inputs;
    struct period_set optimizer;
    struct period_set evaluations;
};

struct found_step {
    int64_t number;
    struct period period;
    bool may_have_input; /* false if the finder cannot see this step's fetch */
    /* `number` equals the step's position in the loop. The job's own numbering may differ. */
    bool is_numbered_by_position;
    /*
     * When another loop's last step ended, or 0. The gap before this step starts no earlier than
     * that.
     */
    uint64_t earliest_gap_start_ns;
};

struct loop_state {
    struct loop loop;
    const struct period_set *inputs; /* when the loop's thread or dataset waited for input */
    bool has_had_input;              /* a marked fetch has been seen in this loop */
    uint64_t open_ns;    /* the earliest that the step in progress can start; NEVER if none */
    bool has_ended;      /* no step will follow those in `waiting` and the one in progress */
    bool is_unconfirmed; /* there is no sign yet that a first step will come */
    int64_t steps_found;
    VECTOR(struct found_step) waiting; /* the queue of steps that are not yet accounted for */
    size_t accounted;       /* how many steps in `waiting` are accounted for, but not yet removed */
    struct recent tails_ns; /* the times from a step's last mark to its end */

    /* Filled in as the steps are accounted for. */
    struct period last_step;
    int64_t skipped_steps; /* steps that the capture has no detail for */
    struct recent lengths; /* the recent steps' lengths with their gaps, in nanoseconds */
    struct activity_state activities;
    struct sync_debts sync_debts; /* blocking GPU calls that may explain later GPU idle time */
};

struct loop_table {
    VECTOR(struct loop_state *) loops;
    /* The loops whose `waiting` queue is not empty. */
    VECTOR(struct loop_state *) with_waiting_steps;
};

/* The table owns the new loop. `inputs` must last as long as the loop. */
struct loop_state *loop_create(struct loop_table *table, const struct thread *thread,
                               enum step_method method, const struct period_set *inputs);
void loop_table_deinit(struct loop_table *table);

/* Queues a step, unless it is empty. `last_mark_ns` is the time of the last event in the step. */
void loop_add_step(struct loop_table *table, struct loop_state *state, struct found_step step,
                   uint64_t last_mark_ns);

/* The number for the next step, if the job does not number its steps. */
static inline int64_t loop_next_number(const struct loop_state *state)
{
    return state->steps_found + 1;
}

/*
 * Estimates the end of a loop's final step, which would otherwise extend to the process's exit.
 * Returns `last_mark_ns` plus the median of `tails_ns`, but no later than `latest_ns`.
 */
uint64_t loop_typical_end(const struct loop_state *state, uint64_t last_mark_ns,
                          uint64_t latest_ns);

/*
 * How much earlier than a wait for a batch the work on that batch may have begun. `state` may be
 * NULL.
 */
uint64_t loop_look_back_ns(const struct loop_state *state);

/* The start of the first step that has not been accounted for, or NEVER. */
uint64_t loop_next_start_ns(const struct loop_state *state);

/*
 * The earliest time whose data the loop still needs, or NEVER. This includes the gap since the last
 * step, if another step may follow.
 */
uint64_t loop_needs_from(const struct loop_state *state, uint64_t now_ns);
