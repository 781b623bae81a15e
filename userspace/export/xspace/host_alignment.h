// SPDX-License-Identifier: BSD-2-Clause
/*
 * XProf takes the files of a session for the hosts of one run, and keeps only the steps that
 * overlap in all of them. So the captures' clocks are set by their steps.
 */
#pragma once

#include "analyze/summary/capture_set.h"
#include "export/xspace/xspace.h"

/*
 * Gives each capture that is `together` its place on one time axis. The ranks of a job end their
 * steps together, and anything else begins its first step with the first job's.
 */
void align_hosts(const struct capture_set *set, const bool *together,
                 struct xspace_alignment *places);

/* The loop by which a capture is aligned, or NULL if it has no steps. */
const struct rank_loop *loop_to_align(const struct capture_set *set, size_t capture);
