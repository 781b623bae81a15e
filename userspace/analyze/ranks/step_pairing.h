// SPDX-License-Identifier: BSD-2-Clause
/* Which steps of two ranks are the same step. Two hosts' clocks are never compared. */
#pragma once

#include "analyze/ranks/ranks.h"

struct pairing {
    int64_t shift;    /* to add to the second loop's numbers */
    bool keeps_pace;  /* so shifted, they share steps and take as long over them */
    bool is_certain;  /* else the steps were too few, or too much alike, to single out the shift */
    bool is_by_shape; /* long and short steps fall together, too often for chance */
    uint64_t mismatch_ns; /* between the lengths of a mean pair */
};

struct pairing pair_steps(const struct rank_loop *first, const struct rank_loop *second);

/* The shift of the second's numbers, by the steps that hold the same exchanges. False if none. */
bool pair_by_exchanges(const struct group_member *first, const struct group_member *second,
                       int64_t *shift);

/* Makes one step of each run of steps that ends with the optimiser. Their numbers become places. */
void merge_into_optimizer_steps(struct rank_loop *loop);

/* NULL if it has none with that number. */
const struct rank_step *step_numbered(const struct rank_loop *loop, int64_t number);

/* What to add to the second loop's times, for its steps to end with the first's. They are paired.
 */
int64_t clock_difference_ns(const struct rank_loop *first, const struct rank_loop *second);
