// SPDX-License-Identifier: BSD-2-Clause
/* Names a job by its command line. No other argument is ever taken: they may hold secrets. */
#pragma once

/* The Python script or module that a command line runs, or NULL. */
const char *script_of(char *const *command);

/* The script or program that a command would run from here, past wrappers such as timeout. */
const char *command_title(char *const *command);
