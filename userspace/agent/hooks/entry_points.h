// SPDX-License-Identifier: BSD-2-Clause
/*
 * What _hooks.py calls, through ctypes and with the GIL held. These are not in stallplane.h, and
 * may change in any version.
 */
#pragma once

#include "agent/hooks/python_abi.h"

/*
 * Whether a recording wants hooks. Pass `for_record` if `stallplane record` asked for them. If
 * stallplane_start did, the library knows already.
 */
bool stallplane_hooks_wanted(bool for_record);

/* True only the first time for each framework, which is a number below 32. */
bool stallplane_hooks_claim(unsigned framework);

/* Returns a new reference to a hook of this kind, or to None if it cannot make one. */
PyObject *stallplane_hooks_wrap(const char *kind, PyObject *original, PyObject *context);

/* Adds a warning to the reports of the recordings that want hooks. */
void stallplane_hooks_notice(const char *text);
