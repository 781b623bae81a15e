// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs what may crash, hang, exit or print in a process of its own. It has no terminal, so it can
 * ask for no password, and what it started in its process group ends with it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define SUBPROCESS_OUTPUT_BYTES 65536

/* Ends a string that a child wrote, whatever it left there. */
#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

/*
 * Calls work(context, result) in a child. What it wrote to `result` comes back even if it never
 * returned, so it can leave word of how far it got. The error is a predicate: "crashed (SIGSEGV)".
 * Its errnum is ETIMEDOUT if time ran out, and EINTR if a signal ended the child.
 */
typedef void subprocess_work(const void *context, void *result);
MUST_CHECK struct error *subprocess_call(subprocess_work *work, const void *context,
                                         uint64_t timeout_ns, void *result, size_t result_size);

/* The start of both streams. A NUL follows it. */
struct subprocess_output {
    size_t size;
    char bytes[SUBPROCESS_OUTPUT_BYTES + 1];
};

/* The same for a program, in the C locale. A status other than 0 is an error. */
MUST_CHECK struct error *subprocess_execute(const char *const *arguments, uint64_t timeout_ns,
                                            struct subprocess_output *output);

/* Each returns the path of an executable file, as a new string, or NULL. */
char *program_in(const char *directory, const char *name);
char *program_on_path(const char *name);
