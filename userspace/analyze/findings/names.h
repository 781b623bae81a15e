// SPDX-License-Identifier: BSD-2-Clause
/* Short descriptions of threads, waits and resources. Each function returns a new string. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/core/time_totals.h"

/* For example, "python (pid 7)" or "loader (thread 9)". */
char *name_thread(const struct thread *thread);

/* For example, "in poll on pipe:[7]". Either argument may be NULL. */
char *describe_wait(const char *syscall, const char *resource);

/*
 * Names the threads with the most time, as in "the training thread" or "pt_data_worker (pids 11,
 * 12)". Returns NULL if the totals are empty.
 */
char *name_threads(const struct time_totals *threads, const struct thread *step_thread);

/*
 * Names the resources with the most time, as in "/data/a.bin" or "/data/a.jpg and 3,412 more in
 * /data". Returns NULL if none has a name.
 */
char *name_resources(const struct time_totals *resources);
