// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds a profile's process and threads in a recording. Ids are not always enough: TensorFlow and
 * JAX identify a thread only by a hash, and a container has its own ids. But a thread must be on a
 * CPU when each of its events begins, and the recording says which threads were on a CPU at each
 * time.
 */
#pragma once

#include "import/recording_info.h"

/* Whether the profile's pid, if it has one, is this process's pid in its own namespace. */
bool process_matches_profile(const struct recorded_process *process, const struct profile *profile);

/*
 * Gives each track a tid, and makes one up if no thread matches. Sets `placement->pid` to the
 * matching process, or to 0 if there is none.
 */
MUST_CHECK struct error *match_threads(struct recording_info *recording, struct profile *profile,
                                       struct placement *placement);
