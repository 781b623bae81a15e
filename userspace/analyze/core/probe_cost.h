// SPDX-License-Identifier: BSD-2-Clause
/*
 * The time that tracing one event adds to the traced thread, as measured by `make bench`. See
 * docs/internals/performance.md.
 */
#pragma once

#define SYSCALL_COST_NS 320
#define SWITCH_COST_NS 900
#define LIGHT_SWITCH_COST_NS 450
