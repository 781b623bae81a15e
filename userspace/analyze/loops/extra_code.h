// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the code that takes more time in one set of steps than in another. It compares slow steps
 * with typical ones, late steps with early ones, and a straggler with the rank that waits for it.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/stacks/stacks.h"
#include "base/id_set.h"

/* The compute time of a set of steps, by stack. A zeroed group is empty. */
struct step_group {
    struct time_totals stacks;
    uint64_t samples; /* how many stack samples `stacks` is based on */
    size_t steps;
    /*
     * Time spent waiting for a framework's threads. It is kept apart from `stacks`, because the
     * awaited work may be an earlier step's.
     */
    struct time_totals waits;
    uint64_t wait_samples;
};

void step_group_merge(struct step_group *group, const struct step_group *from);
void step_group_deinit(struct step_group *group);

/* A step group's time by source line, including callees. Comparable across captures. */
struct line_profile {
    struct profiled_line *lines;
    uint64_t total_ns;
    uint64_t samples;
    size_t steps;
};

/*
 * Call time_totals_finish on the group's `stacks` first. Names are copied into `strings`. If
 * `strings` is NULL, they are borrowed from the stacks.
 */
void line_profile_init(struct line_profile *profile, const struct step_group *group,
                       struct string_pool *strings);
/* Drops the lines with under 0.1% of the time, to save memory in a long-lived profile. */
void line_profile_trim(struct line_profile *profile);
void line_profile_deinit(struct line_profile *profile);

/* Code that takes more time in a set of steps than a uniform slowdown would explain. */
struct extra_code {
    struct id_set lines;       /* by frame_line_id */
    struct frame call;         /* the outermost line that leads to most of the extra time */
    struct frame callee;       /* what `call` calls; its function is NULL if there is none */
    bool is_in_model;          /* `call` is in a forward or backward pass, or the optimiser */
    uint64_t step_ns;          /* the extra time per step in `call`; 0 if no line stands out */
    uint64_t baseline_step_ns; /* the time per step in `call`, in the baseline */
};

/* Finds the lines that take significantly more time in `more` than in `baseline`. */
void extra_code_find(struct extra_code *extra, const struct line_profile *more,
                     const struct line_profile *baseline);
void extra_code_deinit(struct extra_code *extra);

/* Whether the stack, which may be NULL, includes one of the extra lines. */
bool extra_code_is_in(const struct extra_code *extra, const struct stack *stack);

/* Returns a new string, like "estimate_loss, called at main (train.py:29)". */
char *describe_extra_code(const struct extra_code *extra);
