// SPDX-License-Identifier: BSD-2-Clause
/*
 * The syscalls that are left to a process before it parses anything of a job's. All others fail
 * with ENOSYS. So a fault in a parser cannot run a program, make a socket or send a signal.
 */
#pragma once

#include "base/error.h"

enum sandbox_kind {
    SANDBOX_COLLECTOR, /* may open files and start threads */
    SANDBOX_ONE_FILE,  /* may only use the descriptors that it has */
};

/* For good, for this thread and those that it starts. Call it before there is a second. */
MUST_CHECK struct error *sandbox_enter(enum sandbox_kind kind);
