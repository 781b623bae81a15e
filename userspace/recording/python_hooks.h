// SPDX-License-Identifier: BSD-2-Clause
/* Gets the framework hooks into the Python processes of a job that is recorded without probes. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define PYTHON_HOOKS_ENTRY_BYTES 96

/* False if the user has set STALLPLANE_NO_HOOKS. */
bool python_hooks_are_allowed(void);

/*
 * Writes the entry that the job needs at the front of PYTHONPATH. It is valid until this process
 * exits, and leaves nothing behind. Fails if setting PYTHONPATH would change what the command does.
 */
MUST_CHECK struct error *python_hooks_publish(char *const *command, const char *agent_address,
                                              char entry[PYTHON_HOOKS_ENTRY_BYTES]);

/* Adds the entry to this process's PYTHONPATH. Does nothing if the entry is empty. */
void python_hooks_export(const char *entry);
