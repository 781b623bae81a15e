// SPDX-License-Identifier: BSD-2-Clause
/* All the segments of one part in one loop, summed by each thing that they name. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/core/time_totals.h"

enum totals_view {
    BY_THREAD,
    BY_PYTHON_STACK,
    BY_NATIVE_STACK,
    BY_RESOURCE, /* with the segment's number */
    BY_HOLDER,
    BY_HOLDER_STACK,
    BY_WAITING_STACK,
    BY_POOL,
    TOTALS_VIEWS,
};

struct cause_totals {
    uint64_t lost_ns;
    uint64_t between_steps_ns; /* included in that */
    uint64_t input_ns;         /* the same */
    uint64_t guessed_ns;       /* the same, and so on, by the segments' flags */
    uint64_t displaced_ns;
    uint64_t stream_ns;
    uint64_t gpu_labels_ns[GPU_LABELS];
    struct time_totals views[TOTALS_VIEWS];
};

void cause_totals_add(struct cause_totals *totals, const struct segment *segment,
                      bool is_between_steps);
void cause_totals_merge(struct cause_totals *totals, const struct cause_totals *from);
void cause_totals_finish(struct cause_totals *totals);

/* Leaves it empty. */
void cause_totals_deinit(struct cause_totals *totals);

/* The variable that limits a thread pool whose spinning is most of the time, or NULL. */
const char *cause_spinning_pool(const struct cause_totals *totals);

/* Whether most of the time was this thread's own. */
bool cause_is_mostly_on(const struct cause_totals *totals, const struct thread *thread);
