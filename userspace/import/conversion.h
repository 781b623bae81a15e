// SPDX-License-Identifier: BSD-2-Clause
/* Makes a capture of nothing but profiles: those of one process, from one cycle or several. */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

/* Sorts by rank and process, and then by time. Refuses two that cover a process's same time. */
MUST_CHECK struct error *profiles_sort(struct profile *profiles, size_t count);

/* How many of the sorted profiles, from the first on, are of its process. */
size_t profiles_of_first_process(const struct profile *profiles, size_t count);

MUST_CHECK struct error *profiles_convert(struct profile *profiles, size_t count,
                                          struct capture_writer *writer);
