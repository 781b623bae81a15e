// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the program or script that a command line runs. The other arguments are never recorded,
 * because they may hold secrets.
 */
#pragma once

#include <stddef.h>

/* The Python script or module that a command line runs, or NULL. */
const char *script_of(char *const *command);

/*
 * Returns the name of the script or program that a command runs, skipping wrappers such as timeout.
 */
const char *command_title(char *const *command);

/*
 * Writes the absolute paths of the command's program and of its linked libraries, one per line, as
 * many as fit. This runs the program's dynamic loader, so call it with the job's own rights.
 */
void command_list_files(char *const *command, size_t size, char *out);
