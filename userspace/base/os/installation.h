// SPDX-License-Identifier: BSD-2-Clause
/* Finds the files that are installed with this program. */
#pragma once

#include <stddef.h>

/* The real path of the first of these that exists, relative to our directory; or NULL. */
char *find_installed(const char *const *places, size_t count);
