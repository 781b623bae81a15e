// SPDX-License-Identifier: BSD-2-Clause
/*
 * Uses a child process to run code that may crash, hang, exit or print. The child has no terminal,
 * so it cannot ask for a password. When the child ends or times out, its whole process group is
 * killed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define SUBPROCESS_OUTPUT_BYTES 65536

/* NUL-terminates a string that a child wrote, since the child may have died partway. */
#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

/*
 * Calls work(context, result) in a child. `result` is copied back even if `work` never returned, so
 * `work` can record its progress there. The error message has no subject ("crashed with SIGSEGV");
 * the caller adds one. Its errnum is ETIMEDOUT on a timeout, and EINTR if a signal ended the child.
 */
typedef void subprocess_work(const void *context, void *result);
MUST_CHECK struct error *subprocess_call(subprocess_work *work, const void *context,
                                         uint64_t timeout_ns, void *result, size_t result_size);

/* The first bytes of standard output and standard error together, followed by a NUL. */
struct subprocess_output {
    size_t size;
    char bytes[SUBPROCESS_OUTPUT_BYTES + 1];
};

/*
 * Runs a program in the C locale. Errors are as for subprocess_call, and include a non-zero exit.
 */
MUST_CHECK struct error *subprocess_execute(const char *const *arguments, uint64_t timeout_ns,
                                            struct subprocess_output *output);

/* Each returns the path of an executable file, as a new string, or NULL. */
char *program_in(const char *directory, const char *name);
char *program_on_path(const char *name);
