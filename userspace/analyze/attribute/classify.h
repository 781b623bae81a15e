// SPDX-License-Identifier: BSD-2-Clause
/* What one interval of one thread on the critical path counts as. */
#pragma once

#include "analyze/attribute/critical_path.h"

/* Where the path is. */
struct path_place {
    const struct path_context *setting;
    const struct thread *thread;
    const struct thread_history *past;
    const struct past_interval *interval;
    struct period period; /* the part of the interval that is wanted */
    bool is_input;
};

/*
 * Judges the end of the period, and perhaps all of it. If the thread was waiting for another, sets
 * `awaited`, and the segment is only what is known should that one's past not be.
 */
struct segment judge_interval(const struct path_place *place, const struct thread **awaited);
