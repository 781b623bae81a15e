// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a process's current environment through libc's `environ`. /proc/PID/environ lacks the
 * variables that the process has set since it started, and setproctitle overwrites it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the address of `environ` in the process, or 0. */
uint64_t live_environment_find(uint32_t pid);

/*
 * Copies the environment to `out`, in the form of /proc/PID/environ. `address` is from
 * live_environment_find. Returns the size of the copy, or 0 on failure.
 */
size_t live_environment_read(uint32_t pid, uint64_t address, size_t size, char *out);
