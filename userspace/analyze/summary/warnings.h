// SPDX-License-Identifier: BSD-2-Clause
/* Warnings about missing or doubtful data. Every output format uses the same text. */
#pragma once

#include "analyze/summary/summary.h"

/* Fills in the summary's warnings and no_gpu_reason. */
void warnings_gather(struct summary *summary);

/*
 * Whether lost events could affect the results. A few missed context switches or wake-ups do not,
 * since their times are reconstructed.
 */
bool losses_matter(const struct summary *summary);

/* Returns a new string, such as "12 events lost (ring_full 10, missed_switches 2)." */
char *describe_losses(const struct recording *recording);

/* Returns a new string if steps were recorded but none was in the requested range; else NULL. */
char *describe_steps_missed(const struct summary *summary);
