// SPDX-License-Identifier: BSD-2-Clause
/* Puts the top of some totals into a few words. Each returns a new string, or NULL if it is empty.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/core/time_totals.h"

/* "python (pid 7)", "loader (thread 9)". Never NULL. */
char *name_thread(const struct thread *thread);

/* "in poll on pipe:[7]". Either may be NULL. Never NULL. */
char *describe_wait(const char *syscall, const char *resource);

/* "the training thread", "pt_data_worker (pids 11, 12)" */
char *name_threads(const struct time_totals *threads, const struct thread *step_thread);

/* "/data/a.bin", "/data/a.jpg and 3,412 more in /data" */
char *name_resources(const struct time_totals *resources);
