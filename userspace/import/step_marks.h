// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes marks for a profile's steps and input waits. A "step marker" is an event of the profile
 * that spans one step. If the profile has no step markers, steps are recovered from the data
 * iterator's fetches and the operators ("work") that follow them.
 */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

struct step_marks {
    const struct profile *profile;
    struct capture_writer *writer;
    uint32_t pid;
    const struct track *step_track; /* NULL if no steps can be found */
    enum event_role marker_role;    /* ROLE_NONE if steps are recovered from fetches */
    bool counts_all_fetches;        /* fetches on other threads count as input waits too */
    bool has_backward;              /* if set, a recovered step needs a backward operator */

    struct period fetch; /* the latest fetch, merged with any that overlap it; not yet marked */
    bool has_fetch;
    bool last_fetch_was_empty;
    uint64_t *step_ends_ns; /* the end of each track's latest step */
    /* The fetches since the last recovered step was begun. */
    VECTOR(struct period) pending_fetches;
    bool is_in_step;      /* a recovered step has begun */
    uint64_t work_end_ns; /* the latest end of an operator */
};

void step_marks_init(struct step_marks *marks, const struct profile *profile, uint32_t pid,
                     struct capture_writer *writer);

/* Host events must be added in order of start time. */
void step_marks_add(struct step_marks *marks, const struct event *event);
void step_marks_finish(struct step_marks *marks);
void step_marks_deinit(struct step_marks *marks);
