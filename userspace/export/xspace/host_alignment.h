// SPDX-License-Identifier: BSD-2-Clause
/*
 * XProf treats the files of a session as the hosts of one run, and keeps only the steps that
 * overlap in all of them. So the captures are shifted in time until their steps line up.
 */
#pragma once

#include "analyze/summary/capture_set.h"
#include "export/xspace/xspace.h"

/*
 * Puts the captures for which `should_align` is true on one time axis. The ranks of a job are
 * shifted to end their steps together. Separate jobs are shifted to begin their first steps
 * together. Both arrays have one element for each capture.
 */
void align_hosts(const struct capture_set *set, const bool *should_align,
                 struct xspace_alignment *alignments);

/* The loop by which a capture is aligned, or NULL if it has no steps. */
const struct rank_loop *loop_to_align(const struct capture_set *set, size_t capture);
