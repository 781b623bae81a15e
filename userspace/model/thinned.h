// SPDX-License-Identifier: BSD-2-Clause
/*
 * The effects of thinning a long recording: the pauses, in which no detail was kept, and the
 * "timed steps" in those pauses, of which only the durations were kept.
 */
#pragma once

#include "formats/records.h"
#include "model/period_set.h"

/* Totals for one process's steps in one pause. Each step includes the gap before it. */
struct timed_steps {
    struct period period;
    size_t pause; /* an index into thinned->pauses */
    uint64_t count;
    uint64_t count_so_far; /* including the steps of earlier pauses */
    uint64_t whole_ns;     /* the steps' total duration, including input_ns */
    uint64_t input_ns;
    uint64_t longest_ns;
};
typedef VECTOR(struct timed_steps) timed_steps_list;

/* Stays zeroed if the recording has detail throughout. */
struct thinned {
    struct period_set pauses; /* a pause that has not ended yet runs to CAPTURE_MAX_TIME_NS */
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

/* Sums the counts of the list's entries that began before `time_ns`. `list` may be NULL. */
uint64_t timed_steps_before(const timed_steps_list *list, uint64_t time_ns);
/* `list` may be NULL. */
struct timed_steps timed_steps_sum(const timed_steps_list *list);
