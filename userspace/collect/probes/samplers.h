// SPDX-License-Identifier: BSD-2-Clause
/*
 * The perf events that make the probes take stacks. They are per CPU: events that the job inherited
 * would restart a timer at each of its context switches.
 */
#pragma once

#include "collect/probes/probes.h"

struct samplers;

/* Inferring steps takes several samples in each; explaining steps that are marked does not. */
MUST_CHECK struct error *samplers_create(struct probes *probes, bool is_dense,
                                         struct samplers **samplers);
void samplers_destroy(struct samplers *samplers);
