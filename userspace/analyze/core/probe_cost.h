// SPDX-License-Identifier: BSD-2-Clause
/* What each event costs the thread that makes it. From `make bench`; see
 * docs/internals/performance.md. */
#pragma once

#define SYSCALL_COST_NS 320
#define SWITCH_COST_NS 900
#define LIGHT_SWITCH_COST_NS 450
