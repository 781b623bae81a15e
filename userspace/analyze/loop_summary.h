// SPDX-License-Identifier: BSD-2-Clause
/* All the steps of one loop, and their sums. */
#pragma once

#include "analyze/findings/blame.h"
#include "base/units.h"

/*
 * Over the steps that count. The first is warm-up, and those before `verdict_from_ns` were recorded
 * too lightly to be judged. Either kind counts only if no other follows.
 */
struct loop_totals {
    size_t steps;
    uint64_t length_ns;
    uint64_t median_ns;
    uint64_t input_ns;
    uint64_t input_length_ns; /* the length of those whose input was measured */
    uint64_t input_state_ns[THREAD_STATES];
    uint64_t work_state_ns[THREAD_STATES];
    uint64_t gpu_length_ns; /* the length of those with GPU data */
    uint64_t gpu_holes_ns;  /* the length of those among them that lost many records */
    size_t gpu_steps;
    struct step_gpu gpu; /* only its counts and durations */
    uint64_t gpu_wait_ns;
    uint64_t parts_ns[PARTS];
};

struct loop_summary {
    const struct loop *loop;
    VECTOR(struct step) steps;
    struct period_set inputs;
    uint64_t length_ns;      /* of every step */
    uint64_t devices;        /* as in step_gpu */
    bool has_rising_numbers; /* a job may number its steps afresh in each epoch */
    bool has_warm_up;        /* its very first step is among those that are wanted */
    uint64_t verdict_from_ns;
    size_t wanted_steps;
    size_t uncounted_steps; /* they come first */
    struct loop_totals totals;
    VECTOR(struct step_wait) waits; /* of the steps that count, the longest first */
    struct wait_total *wait_totals;
    struct blame blames[PARTS];    /* of the steps that count */
    VECTOR(struct segment) stalls; /* for the timeline: like ones that adjoin are one */
    uint64_t longest_in_stall_ns;  /* of the segments in the last; the stall has that one's names */
};

static inline const struct step *loop_summary_first_counted(const struct loop_summary *summary)
{
    return summary->steps.items + summary->uncounted_steps;
}

/* A step that is not wanted is kept until the finish, since loops are chosen by all their steps. */
void loop_summary_add(struct loop_summary *summary, struct step_numbers wanted,
                      const struct step *step, const struct step_detail *detail);

/* Works out `totals`, `waits` and `blames`. It may be left with no steps. */
void loop_summary_finish(struct loop_summary *summary, struct step_numbers wanted);
void loop_summary_deinit(struct loop_summary *summary);

/* Whether `summary` only repeats, less well, the steps of `other`. */
bool loop_summary_is_shadowed_by(const struct loop_summary *summary,
                                 const struct loop_summary *other);

/* The index of the first step that ends after this time. */
size_t loop_summary_seek(const struct loop_summary *summary, uint64_t time_ns);

/* The index of the step that holds this time, or steps.count. */
size_t loop_summary_step_at(const struct loop_summary *summary, uint64_t time_ns);
