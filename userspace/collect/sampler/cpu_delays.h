// SPDX-License-Identifier: BSD-2-Clause
/* Finds why a thread waited for a CPU: its cgroup's quota, or another thread. */
#pragma once

#include "collect/sampler/sampled_job.h"
#include "collect/sampler/time_budget.h"

/* Zero this to initialise it. */
struct cpu_delays {
    struct cpu_quota *quotas;
    struct outside_process *outsiders; /* the visible processes that are not the job's */
    uint64_t scanned_ns;               /* when `outsiders` was last updated */
    uint64_t unexplained_ns; /* the waits since then that the job's own threads do not explain */
    struct time_budget scan_budget;
    struct time_budget quota_budget;
};

void cpu_delays_deinit(struct cpu_delays *delays);

/* Explains the waits that ended since the thread's previous reading. */
struct delay_cause explain_delay(struct cpu_delays *delays, struct sampled_thread *thread);
