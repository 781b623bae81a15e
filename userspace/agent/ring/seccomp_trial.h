// SPDX-License-Identifier: BSD-2-Clause
/* Keeps a seccomp filter that the job has added from killing it for a syscall of ours. */
#pragma once

#include <stdbool.h>

/*
 * Whether `make_syscalls` is safe to call. A process cannot read its own filters, so under a new
 * one it is tried in a child. One thread at a time may call this, and it may change errno.
 */
bool seccomp_permits(void (*make_syscalls)(void));
