// SPDX-License-Identifier: BSD-2-Clause
/* Demangles with the C++ runtime's demangler, and shortens the result. */
#include "symbols/demangle.h"

#include "base/memory.h"
#include "base/text.h"

/* From the C++ runtime, which declares it in no C header. */
char *cxa_demangle(const char *symbol, char *buffer, size_t *size,
                   int *status) __asm__("__cxa_demangle");

char *demangle(const char *symbol)
{
    /* Without the check for "_Z", a kernel named "f" would come back as the type "float". */
    char *name = starts_with(symbol, "_Z") ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;

    return name ?: copy_string(symbol);
}

void shorten_cxx_name(char *name)
{
    static const char anonymous[] = "(anonymous namespace)::";
    char *out = name;
    int depth = 0;

    for (const char *at = name; *at; at++) {
        if (!depth && starts_with(at, anonymous)) {
            at += strlen(anonymous) - 1;
            continue;
        }
        if (!depth && *at == '(')
            break;
        if (depth && *at == '>')
            depth--;
        if (!depth && *at == ' ') /* drop the return type */
            out = name;
        else if (!depth)
            *out++ = *at;
        if (*at == '<')
            depth++;
    }
    *out = '\0';
}

char *short_kernel_name(const char *symbol)
{
    char *name = demangle(symbol);
    const char *parameters = strchr(name, '(');

    /*
     * Some names arrive demangled. Shorten only what looks like C++: in any other name, the text
     * before a space is not a return type.
     */
    if (starts_with(name, "void ") || (parameters && parameters > name && parameters[-1] != ' '))
        shorten_cxx_name(name);
    if (ends_with(name, "<>"))
        name[strlen(name) - 2] = '\0';
    return name;
}
