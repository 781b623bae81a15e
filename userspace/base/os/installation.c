// SPDX-License-Identifier: BSD-2-Clause
/* Resolves paths relative to the running executable. */
#include "base/os/installation.h"

#include <libgen.h>

#include "base/memory.h"

char *find_installed(const char *const *places, size_t count)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *directory = self ? dirname(self) : NULL;

    for (size_t i = 0; directory && i < count; i++) {
        AUTO_FREE char *candidate = format_string("%s/%s", directory, places[i]);
        char *path = realpath(candidate, NULL);

        if (path)
            return path;
    }
    return NULL;
}

char *find_installed_helper(const char *name)
{
    AUTO_FREE char *under_prefix = format_string("../lib/stallplane/%s", name);
    const char *places[] = {name, under_prefix};

    return find_installed(places, ARRAY_LENGTH(places));
}
