// SPDX-License-Identifier: BSD-2-Clause
/*
 * A loop's compute by stack, summed as the steps pass: by how long a step computed, and by where in
 * the loop it came. Which groups are slow or late is known only at the end.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/loops/extra_code.h"

struct step_groups {
    VECTOR(struct step_group) by_length; /* by length_class */
    VECTOR(struct step_group) by_position;
    size_t steps_per_position;
    uint64_t steps, jitted_calls;
};

/* Two classes for each doubling. */
size_t length_class(uint64_t compute_ns);

void step_groups_add(struct step_groups *groups, const struct thread *step_thread,
                     const struct step *step, const struct step_detail *detail);

/* Leaves it empty. */
void step_groups_deinit(struct step_groups *groups);
