// SPDX-License-Identifier: BSD-2-Clause
/* Decides whether the sampler read a loop often enough to support a verdict. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "model/recording.h"

/* False for a recording that was not sampled. The loop's `lost_ns` must be set. */
bool is_sample_too_thin(const struct recording *recording, const struct loop_summary *loop);

/* Returns a new sentence for a loop whose sample is too thin. */
char *describe_thin_sample(const struct recording *recording, const struct loop_summary *loop);
