// SPDX-License-Identifier: BSD-2-Clause
/*
 * Limits a process's syscalls before it parses a job's data. A syscall that is not allowed fails
 * with ENOSYS, so a bug in a parser cannot be used to run a program, create a socket or send a
 * signal.
 */
#pragma once

#include "base/error.h"

enum sandbox_kind {
    SANDBOX_COLLECTOR, /* may open files and start threads */
    SANDBOX_ONE_FILE,  /* may only use the descriptors that it has */
};

/*
 * Applies permanently to this thread and the threads that it starts. Call this while the process
 * has only one thread.
 */
MUST_CHECK struct error *sandbox_enter(enum sandbox_kind kind);
