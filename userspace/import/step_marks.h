// SPDX-License-Identifier: BSD-2-Clause
/* Marks a profile's steps and input waits: by its markers, or else by its iterator's fetches. */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

struct step_marks {
    const struct profile *profile;
    struct capture_writer *writer;
    uint32_t pid;
    const struct track *stepper; /* NULL if no steps can be found */
    enum event_role marker;      /* ROLE_NONE if steps are recovered from fetches */
    bool takes_any_fetch;
    bool has_backward;

    struct period fetch; /* the latest, joined with those that it overlaps; not yet marked */
    bool has_fetch;
    bool is_dry;
    uint64_t *step_ends_ns;         /* by track */
    VECTOR(struct period) unworked; /* fetches that no work has followed yet */
    bool is_in_step;
    uint64_t work_end_ns;
};

void step_marks_init(struct step_marks *marks, const struct profile *profile, uint32_t pid,
                     struct capture_writer *writer);

/* Takes the host's events, in order of their starts. */
void step_marks_add(struct step_marks *marks, const struct event *event);
void step_marks_finish(struct step_marks *marks);
void step_marks_deinit(struct step_marks *marks);
