// SPDX-License-Identifier: BSD-2-Clause
/* The pauses in a long recording's detail, and the steps in them, of which only times are known. */
#pragma once

#include "formats/records.h"
#include "model/period_set.h"

/* One process's steps in one pause, each with the gap before it. */
struct timed_steps {
    struct period period;
    size_t pause; /* its index */
    uint64_t count;
    uint64_t count_so_far; /* with those of earlier pauses */
    uint64_t whole_ns;
    uint64_t input_ns;
    uint64_t longest_ns;
};
typedef VECTOR(struct timed_steps) timed_steps_list;

/* A zeroed one is of a recording that has detail throughout. */
struct thinned {
    struct period_set pauses; /* one that is still open ends at CAPTURE_MAX_TIME_NS */
    struct timed_process *processes;
};

void thinned_push(struct thinned *thinned, const struct record *record);
void thinned_deinit(struct thinned *thinned);

static inline bool lacks_detail(const struct thinned *thinned, struct period period)
{
    return thinned->pauses.periods.count && period_set_overlap(&thinned->pauses, period) > 0;
}

/* In order of time. NULL if there are none. */
const timed_steps_list *timed_steps_of(const struct thinned *thinned, uint32_t pid);

/* Of the process that has the most. */
const timed_steps_list *most_timed_steps(const struct thinned *thinned);

/* These two take NULL. */
uint64_t timed_steps_before(const timed_steps_list *list, uint64_t time_ns);
struct timed_steps timed_steps_sum(const timed_steps_list *list);
