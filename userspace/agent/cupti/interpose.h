// SPDX-License-Identifier: BSD-2-Clause
/* Redirects calls to an exported function, even from libraries that are already loaded. */
#pragma once

#include <stddef.h>

struct interposition {
    void *original; /* NULL to skip this entry */
    void *replacement;
};

/*
 * Covers the dynamic linker's bindings, past and future, and later calls of dlsym. A pointer that
 * dlsym has already returned is not changed. Does nothing if /proc/self/mem is not writable.
 */
void interpose(const struct interposition *list, size_t count);
