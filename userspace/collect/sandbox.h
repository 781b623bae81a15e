// SPDX-License-Identifier: BSD-2-Clause
/*
 * The syscalls that are left to the daemon's collectors once their probes are loaded, and before
 * they read anything of a job's. All others fail with ENOSYS. So a fault in a parser cannot run a
 * program, make a socket, load a probe, or attach to a process, whatever the capabilities allow.
 */
#pragma once

#include "base/error.h"

/* For good, for this thread and those that it starts. Every other thread must call it as well. */
MUST_CHECK struct error *sandbox_enter(void);
