// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <sys/types.h>

/* A descriptor for reading the program that the process runs now, and no later one; or -1. */
int open_process_memory(pid_t pid);
