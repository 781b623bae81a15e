// SPDX-License-Identifier: BSD-2-Clause
/*
 * What one set of steps runs that another does not: slow steps against typical ones, late steps
 * against early ones, a straggler against the rank that waits for it.
 */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/stacks/stacks.h"
#include "base/id_set.h"

/* The compute of some steps, by stack. A zeroed one is empty. */
struct step_group {
    struct time_totals stacks;
    uint64_t samples;
    size_t steps;
    /* Kept apart: where the loop waited for a framework's threads, perhaps for earlier steps. */
    struct time_totals waits;
    uint64_t wait_samples;
};

void step_group_merge(struct step_group *group, const struct step_group *from);
void step_group_deinit(struct step_group *group);

/* The same by line, with all that each line calls. It can be compared across captures. */
struct line_profile {
    struct profiled_line *lines;
    uint64_t total_ns;
    uint64_t samples;
    size_t steps;
};

/* The group's totals must be finished. `strings` keeps the names, or is NULL to borrow them. */
void line_profile_init(struct line_profile *profile, const struct step_group *group,
                       struct string_pool *strings);
/* Drops the lines with under a thousandth of the time, for a profile that is kept long. */
void line_profile_trim(struct line_profile *profile);
void line_profile_deinit(struct line_profile *profile);

/* The code that a set of steps has more of than their being slower all round would explain. */
struct extra_code {
    struct id_set lines; /* by frame_line_id */
    struct frame call;   /* the outermost line that leads to most of it */
    struct frame callee; /* what that calls; its function is NULL if nothing */
    bool is_in_model;    /* that line is inside a forward or backward pass, or the optimiser */
    uint64_t step_ns;    /* how much more of that line a step has; 0 if nothing stands out */
    uint64_t baseline_step_ns; /* how much of it a step of the other set has */
};

void extra_code_find(struct extra_code *extra, const struct line_profile *more,
                     const struct line_profile *baseline);
void extra_code_deinit(struct extra_code *extra);

/* The stack may be NULL. */
bool extra_code_is_in(const struct extra_code *extra, const struct stack *stack);

/* "estimate_loss, called at main (train.py:29)" */
char *describe_extra_code(const struct extra_code *extra);
