// SPDX-License-Identifier: BSD-2-Clause
/* Prevents the job's seccomp filter from killing the job over one of the agent's syscalls. */
#pragma once

#include <stdbool.h>

/*
 * Whether `make_syscalls` is safe to call. A process cannot read its own filters, so after a filter
 * is added the function is tried in a child. Only one thread at a time may call this. It may change
 * errno.
 */
bool seccomp_permits(void (*make_syscalls)(void));
