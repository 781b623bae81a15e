// SPDX-License-Identifier: BSD-2-Clause
/* What /proc and /sys say about this process and the kernel's settings. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "collect/proc/procfs.h"

#define SETTING_ABSENT INT_MIN

/* Returns a new string without the newline, or NULL if the file cannot be read. */
char *first_line_of(const char *path);

/* A number under /proc/sys/kernel, or SETTING_ABSENT. */
int kernel_setting(const char *name);

/* Whether this process is outside the host's namespace. False if /proc cannot tell. */
bool has_own_pid_namespace(void);
bool has_own_user_namespace(void);
