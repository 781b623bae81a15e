// SPDX-License-Identifier: BSD-2-Clause
/*
 * Allocation and scope guards. Every structure that grows with external input has a size limit, so
 * callers do not handle running out of memory: these functions end the process instead.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/array_length.h"

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_CLOSE CLEANUP(close_indirect)

/*
 * Defines DESTROY_indirect, which takes a variable's address and destroys its value unless that is
 * NULL. A variable declared with CLEANUP(DESTROY_indirect) is "guarded": it is destroyed when it
 * goes out of scope.
 */
#define DEFINE_GUARD(type, destroy)                                                                \
    static inline void destroy##_indirect(type *object) /* NOLINT(bugprone-macro-parentheses) */   \
    {                                                                                              \
        if (*object)                                                                               \
            destroy(*object);                                                                      \
    }

/* Moves ownership out of a guarded pointer: returns its value and sets it to NULL. */
#define take(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_indirect(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Moves ownership out of a guarded descriptor: returns its value and sets it to -1. */
static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* Total bytes that this thread has requested from allocate and reallocate, freed or not. */
extern _Thread_local uint64_t bytes_requested;

_Noreturn void out_of_memory(void);
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
char *copy_string(const char *text);                 /* returns NULL if `text` is NULL */
void replace_string(char **owned, const char *text); /* frees *owned; stores a copy of `text` */
PRINTF_LIKE(1, 2) char *format_string(const char *format, ...);
PRINTF_LIKE(1, 0) char *format_string_v(const char *format, va_list arguments);
