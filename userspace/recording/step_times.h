// SPDX-License-Identifier: BSD-2-Clause
/* Writes the times of the steps whose detail was dropped during a pause; see thinning.h. */
#pragma once

#include "capture/writer.h"
#include "model/period_set.h"
#include "policy/step_feed.h"

/* To initialise, set `writer` and `steps_per_record`, and zero the other fields. */
struct step_times {
    struct capture_writer *writer; /* may be NULL until there is a pause */
    uint32_t steps_per_record;

    VECTOR(struct feed_step) undecided; /* steps that may yet turn out to overlap a pause */
    struct unwritten_steps *unwritten;  /* each process's partly filled record */
};

void step_times_deinit(struct step_times *times);

/* Holds the step until step_times_decide can tell whether it overlaps a pause. */
void step_times_add(struct step_times *times, const struct feed_step *step);

/*
 * Takes the held steps that end by `until_ns`, and adds those that overlap a pause to the records.
 * `pauses` must be final up to that time. An `until_ns` of UINT64_MAX also writes out every partly
 * filled record.
 */
void step_times_decide(struct step_times *times, const struct period_set *pauses,
                       uint64_t until_ns);
