// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sums a loop's compute by stack in groups of steps: by how long a step computed, and by its
 * position in the loop. Only at the end is it known which groups are the slow or the late ones.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/loops/extra_code.h"

struct step_groups {
    VECTOR(struct step_group) by_length;   /* indexed by length_class */
    VECTOR(struct step_group) by_position; /* groups of consecutive steps, in order */
    size_t steps_per_position;
    uint64_t steps, jitted_calls; /* totals over the steps added so far */
};

/* The logarithmic bucket of a step's compute time. There are two buckets for each doubling. */
size_t length_class(uint64_t compute_ns);

void step_groups_add(struct step_groups *groups, const struct thread *step_thread,
                     const struct step *step, const struct step_detail *detail);

/* Leaves the groups empty and ready for reuse. */
void step_groups_deinit(struct step_groups *groups);
