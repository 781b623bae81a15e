// SPDX-License-Identifier: BSD-2-Clause
/* What a reader must know before trusting the figures, in words that every output shares. */
#pragma once

#include "analyze/summary/summary.h"

/* Fills in the summary's warnings and no_gpu_reason. */
void warnings_gather(struct summary *summary);

/* Not so if the kernel only hid a few switches or wake-ups, whose times are rebuilt. */
bool losses_matter(const struct summary *summary);

/* "12 events lost (ring_full 10, missed_switches 2).", or that none were. */
char *describe_losses(const struct recording *recording);

/* A new string if there were steps, but none of those that are wanted; else NULL. */
char *describe_steps_missed(const struct summary *summary);
