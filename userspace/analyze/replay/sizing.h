// SPDX-License-Identifier: BSD-2-Clause
/* Searches for the numbers of workers and of CPUs that are worth having. */
#pragma once

#include "analyze/replay/replay.h"

/* The numbers of workers that are tried, in increasing order. */
extern const unsigned worker_counts[];
extern const size_t worker_count_choices;

/*
 * Each function returns the change with the fewest workers, or CPUs, that gets nearly all the gain.
 * The change is empty if nothing can be predicted.
 */
struct what_if choose_workers(struct replay *replay);
/* The change sets the workers too, if the CPUs are of use only to more workers. */
struct what_if choose_cpus(struct replay *replay);
