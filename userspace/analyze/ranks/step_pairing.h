// SPDX-License-Identifier: BSD-2-Clause
/* Finds which steps of two ranks are the same step, without comparing two hosts' clocks. */
#pragma once

#include "analyze/ranks/ranks.h"

struct pairing {
    int64_t shift;      /* what to add to the second loop's step numbers */
    bool keeps_pace;    /* after the shift, the loops share steps and take equally long over them */
    bool is_certain;    /* false if the steps were too few or too alike to determine the shift */
    bool lengths_match; /* long and short steps coincide too often for chance */
    uint64_t mismatch_ns; /* the mean difference in length between paired steps */
};

struct pairing pair_steps(const struct rank_loop *first, const struct rank_loop *second);

/*
 * Finds the shift for the second member's step numbers, from the steps that contain the same
 * exchanges. Returns false if there are no such steps.
 */
bool pair_by_exchanges(const struct group_member *first, const struct group_member *second,
                       int64_t *shift);

/*
 * Merges consecutive steps up to each optimizer step into one, and renumbers the result from 1.
 * Does nothing unless the optimizer runs at least twice, and in at most half of the steps.
 */
void merge_into_optimizer_steps(struct rank_loop *loop);

/* Returns the loop's step with this number, or NULL. */
const struct rank_step *step_numbered(const struct rank_loop *loop, int64_t number);

/*
 * Returns what to add to the second loop's times so that its steps end when the first loop's do.
 * The loops must already be paired.
 */
int64_t clock_difference_ns(const struct rank_loop *first, const struct rank_loop *second);
