// SPDX-License-Identifier: BSD-2-Clause
/*
 * A function that can fail returns a `struct error *`, and NULL for success. The message says what
 * failed, on what, and what to try. Callers add context on the way up; the command prints it once.
 */
#pragma once

#include "base/memory.h"

#define MUST_CHECK __attribute__((warn_unused_result))

struct error {
    char *message;
    int errnum;          /* 0 if no system call failed */
    size_t remedy_bytes; /* the length of the final " (REMEDY)", or 0 if there is none */
};

#define ERROR_CONSTRUCTOR MUST_CHECK __attribute__((returns_nonnull))

ERROR_CONSTRUCTOR PRINTF_LIKE(1, 2) struct error *error_new(const char *format, ...);

/* Appends the meaning of errnum to the message. */
ERROR_CONSTRUCTOR PRINTF_LIKE(2, 3) struct error *error_system(int errnum, const char *format, ...);

/*
 * The next three functions modify and return `error`, and do nothing if it is NULL.
 *
 * error_context prepends "CONTEXT: " to the message.
 */
MUST_CHECK PRINTF_LIKE(2, 3) struct error *error_context(struct error *error, const char *format,
                                                         ...);
/* Appends " (REMEDY)", which tells the user what to do. */
MUST_CHECK struct error *error_remedy(struct error *error, const char *remedy);
/* Replaces the remedy, for a caller whose user could not follow the original one. */
MUST_CHECK struct error *error_replace_remedy(struct error *error, const char *remedy);

void error_destroy(struct error *error);
DEFINE_GUARD(struct error *, error_destroy)
#define AUTO_ERROR CLEANUP(error_destroy_indirect)
