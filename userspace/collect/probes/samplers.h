// SPDX-License-Identifier: BSD-2-Clause
/*
 * The perf events that trigger stack samples. They are per CPU, because a per-task event would
 * restart a timer at each of the job's context switches.
 */
#pragma once

#include "collect/probes/probes.h"

struct samplers;

/* `is_dense` selects the high rate, which is needed for inferring steps; see sampling_mode.h. */
MUST_CHECK struct error *samplers_create(struct probes *probes, bool is_dense,
                                         struct samplers **samplers);
void samplers_destroy(struct samplers *samplers);
