// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a process's present environment, through libc's `environ`. /proc/PID/environ lacks what
 * the process has set since it began, and setproctitle overwrites it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The address of the variable, or 0. */
uint64_t live_environment_find(uint32_t pid);

/* In the form of /proc/PID/environ. Returns its size, which is 0 if it cannot be read. */
size_t live_environment_read(uint32_t pid, uint64_t address, size_t size, char *out);
