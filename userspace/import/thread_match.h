// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds a profile's process and threads in a recording. TensorFlow and JAX know a thread only by a
 * hash, and a container's ids are not ours. But a thread is on a CPU when its events begin, and
 * the recording knows who was.
 */
#pragma once

#include "import/survey.h"

/* Whether the profile could be of this process, by its id. */
bool may_be_profiled(const struct surveyed_process *process, const struct profile *profile);

/*
 * Gives each track a tid, which is a new one where no thread fits. Sets the placement's pid, to 0
 * if no process fits.
 */
MUST_CHECK struct error *match_threads(struct survey *survey, struct profile *profile,
                                       struct placement *placement);
