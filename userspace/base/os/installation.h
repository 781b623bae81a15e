// SPDX-License-Identifier: BSD-2-Clause
/* Finds the files that are installed with this program. */
#pragma once

#include <stddef.h>

/*
 * Returns the real path of the first of `places` that exists, or NULL. The places are relative to
 * the executable's directory. The caller frees the result.
 */
char *find_installed(const char *const *places, size_t count);

/* The same for a helper program, which is beside the executable or in lib/stallplane. */
char *find_installed_helper(const char *name);
