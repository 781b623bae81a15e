// SPDX-License-Identifier: BSD-2-Clause
/*
 * Converts the profiles of one process to a new capture. A process has several profiles if the
 * profiler was started and stopped more than once.
 */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

/* Sorts by rank, process and time. Fails if two profiles of one process cover the same time. */
MUST_CHECK struct error *profiles_sort(struct profile *profiles, size_t count);

/* Returns how many of the leading sorted profiles belong to the same process as the first. */
size_t profiles_count_first_process(const struct profile *profiles, size_t count);

/* Writes a whole capture. The profiles must be sorted and belong to one process. */
MUST_CHECK struct error *profiles_convert(struct profile *profiles, size_t count,
                                          struct capture_writer *writer);
