// SPDX-License-Identifier: BSD-2-Clause
/*
 * The effects of thinning a long recording: the pauses in its detail, and the steps in those
 * pauses, which were only timed.
 */
#pragma once

#include "formats/records.h"
#include "model/period_set.h"

/* One process's steps in one pause, each with the gap before it. */
struct timed_steps {
    struct period period;
    size_t pause; /* an index into thinned->pauses */
    uint64_t count;
    uint64_t count_so_far; /* including the steps of earlier pauses */
    uint64_t whole_ns;
    uint64_t input_ns;
    uint64_t longest_ns;
};
typedef VECTOR(struct timed_steps) timed_steps_list;

/* Stays zeroed if the recording has detail throughout. */
struct thinned {
    struct period_set pauses; /* a pause that is still open ends at CAPTURE_MAX_TIME_NS */
    struct timed_process *processes;
};

void thinned_push(struct thinned *thinned, const struct record *record);
void thinned_deinit(struct thinned *thinned);

static inline bool lacks_detail(const struct thinned *thinned, struct period period)
{
    return thinned->pauses.periods.count && period_set_overlap(&thinned->pauses, period) > 0;
}

/* Returns a process's timed steps in order of time, or NULL if it has none. */
const timed_steps_list *timed_steps_of(const struct thinned *thinned, uint32_t pid);

/* Returns the timed steps of the process that has the most, or NULL. */
const timed_steps_list *most_timed_steps(const struct thinned *thinned);

/* Both functions accept a NULL list. */
uint64_t timed_steps_before(const timed_steps_list *list, uint64_t time_ns);
struct timed_steps timed_steps_sum(const timed_steps_list *list);
