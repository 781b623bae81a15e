// SPDX-License-Identifier: BSD-2-Clause
/* Whether a thread or process still exists, for tables that may have missed its exit. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool task_is_gone(uint32_t tid)
{
    return kill((pid_t)tid, 0) < 0 && errno == ESRCH;
}
