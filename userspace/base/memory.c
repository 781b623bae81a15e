// SPDX-License-Identifier: BSD-2-Clause
/* Allocation functions that end the process when memory runs out. */
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

_Thread_local uint64_t bytes_requested;

void out_of_memory(void)
{
    fputs("stallplane: out of memory\n", stderr);
    _exit(125);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);

    if (!memory)
        out_of_memory();
    bytes_requested += count * size;
    return memory;
}

void *reallocate(void *memory, size_t count, size_t size)
{
    memory = reallocarray(memory, count ? count : 1, size);
    if (!memory)
        out_of_memory();
    bytes_requested += count * size;
    return memory;
}

char *copy_string(const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;

    return memcpy(allocate(size, 1), text, size);
}

void replace_string(char **owned, const char *text)
{
    char *copy = copy_string(text);

    free(*owned);
    *owned = copy;
}

char *format_string_v(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    return text;
}

char *format_string(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_string_v(format, arguments);
    va_end(arguments);
    return text;
}
