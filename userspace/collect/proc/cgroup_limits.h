// SPDX-License-Identifier: BSD-2-Clause
/* What cgroups allow, in v1 or v2. */
#pragma once

#include <stdint.h>

/* For this process. UINT64_MAX if none of its cgroups has a limit. Cached files count as free. */
uint64_t memory_headroom_bytes(void);

/* The tightest on this group of the CPU controller and its ancestors; 0 if there is none. */
uint32_t cpu_quota_millicpus(const char *cgroup);
