// SPDX-License-Identifier: BSD-2-Clause
/* Reads memory limits and CPU quotas from cgroup v1 or v2. */
#pragma once

#include <stdint.h>

/*
 * Returns how much more memory this process's cgroups allow, or UINT64_MAX if none has a limit.
 * Cached files count as free memory.
 */
uint64_t memory_headroom_bytes(void);

/* Returns the lowest CPU quota among `cgroup` and its ancestors, or 0 if there is no quota. */
uint32_t cpu_quota_millicpus(const char *cgroup);
/* Likewise, and shortens `cgroup` to the path of the cgroup with that quota. The top one is "". */
uint32_t cpu_quota_find(char *cgroup);
/* Opens the cgroup's cpu.stat, which has its total of throttled time. Returns -1 on failure. */
int cpu_stat_open(const char *cgroup);
