// SPDX-License-Identifier: BSD-2-Clause
/* What a command line runs. No other argument is ever taken: they may hold secrets. */
#pragma once

#include <stddef.h>

/* The Python script or module that a command line runs, or NULL. */
const char *script_of(char *const *command);

/* The script or program that a command would run from here, past wrappers such as timeout. */
const char *command_title(char *const *command);

/*
 * The absolute paths of that program and of the libraries that it is linked to, one on each line,
 * as many as fit. It runs the program's dynamic loader, so call it with the job's own rights.
 */
void command_list_files(char *const *command, size_t size, char *out);
