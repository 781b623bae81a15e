// SPDX-License-Identifier: BSD-2-Clause
/* All the segments of one part in one loop, summed by each thing that they name. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/core/time_totals.h"

enum blame_view {
    BY_THREAD,
    BY_PYTHON_STACK,
    BY_NATIVE_STACK,
    BY_RESOURCE, /* with the segment's number */
    BY_HOLDER,
    BY_HOLDER_STACK,
    BY_WAITING_STACK,
    BY_POOL,
    BLAME_VIEWS,
};

struct blame {
    uint64_t lost_ns;
    uint64_t between_steps_ns; /* included in that */
    uint64_t input_ns;         /* the same */
    uint64_t guessed_ns;       /* the same, and so on, by the segments' flags */
    uint64_t displaced_ns;
    uint64_t stream_ns;
    uint64_t gpu_labels_ns[GPU_LABELS];
    struct tally views[BLAME_VIEWS];
};

void blame_add(struct blame *blame, const struct segment *segment, bool is_between_steps);
void blame_merge(struct blame *blame, const struct blame *from);
void blame_finish(struct blame *blame);

/* Leaves it empty. */
void blame_deinit(struct blame *blame);

/* The variable that limits a thread pool whose spinning is most of the time, or NULL. */
const char *blame_spinning_pool(const struct blame *blame);

/* Whether most of the time was this thread's own. */
bool blame_is_mostly_on(const struct blame *blame, const struct thread *thread);
