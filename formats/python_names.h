// SPDX-License-Identifier: BSD-2-Clause
/* How a capture names Python's frames, whether the collector or the agent read them. */
#pragma once

#include <string.h>

#define CO_GENERATOR 0x20
#define CO_ASYNC_GENERATOR 0x200

/* Returns the path below the directory of installed modules, or NULL for the user's own code. */
static inline const char *python_library_path(const char *path)
{
    const char *found = strstr(path, "/site-packages/") ?: strstr(path, "/dist-packages/");

    if (found)
        return strchr(found + 1, '/') + 1;
    found = strstr(path, "/lib/python3.") ?: strstr(path, "/lib64/python3.");
    found = found ? strchr(strstr(found, "/python3.") + 1, '/') : NULL;
    if (found)
        return found + 1;
    return strstr(path, "<frozen ") == path ? path : NULL;
}

/* Returns the part of a qualified name that follows the last enclosing function. */
static inline const char *python_local_name(const char *qualified_name)
{
    static const char locals[] = "<locals>.";

    for (const char *scope; (scope = strstr(qualified_name, locals));)
        qualified_name = scope + strlen(locals);
    return qualified_name;
}
