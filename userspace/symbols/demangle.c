// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/demangle.h"

#include "base/memory.h"
#include "base/text.h"

/* From the C++ runtime, which declares it in no C header. */
char *cxa_demangle(const char *symbol, char *buffer, size_t *size,
                   int *status) __asm__("__cxa_demangle");

char *demangle(const char *symbol)
{
    /* Without the check, a kernel named "f" would come back as the type "float". */
    char *name = starts_with(symbol, "_Z") ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;

    return name ?: copy_string(symbol);
}
