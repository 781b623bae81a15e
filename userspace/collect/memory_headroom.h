// SPDX-License-Identifier: BSD-2-Clause
/* How much more memory this process's cgroups allow, in v1 or v2. */
#pragma once

#include <stdint.h>

/* UINT64_MAX if none has a limit. Cached files count as free. */
uint64_t memory_headroom_bytes(void);
