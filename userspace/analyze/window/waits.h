// SPDX-License-Identifier: BSD-2-Clause
/* Classifies a thread's wait by its syscall and resource. */
#pragma once

#include <stdbool.h>

/* The order matters: the critical path may follow the waker of any kind up to WAIT_SEMAPHORE. */
enum wait_kind {
    WAIT_OTHER_THREAD, /* on a futex, a child or several descriptors; the waker is followed */
    WAIT_PIPE,
    WAIT_LOCAL_SOCKET,
    WAIT_SEMAPHORE, /* a Python lock, perhaps inside a queue */
    WAIT_LOCK,
    WAIT_GIL,
    WAIT_PEER,
    WAIT_FILE_READ,
    WAIT_FILE_WRITE,
    WAIT_FAULT,
    WAIT_MEMORY, /* in a syscall that maps or unmaps memory */
    WAIT_SLEEP,
    WAIT_STOPPED, /* from CYCLE_STOPPED, whatever the syscall; wait_kind_of never returns it */
};

/*
 * `is_stream` and `is_io` are the flags CYCLE_ON_STREAM and CYCLE_IOWAIT. `syscall` is NULL for a
 * page fault.
 */
enum wait_kind wait_kind_of(const char *syscall, const char *resource, bool is_stream, bool is_io);

/*
 * Whether servers block in this kind of read while they have no work. Such a read is not slow I/O.
 */
bool is_idle_read(const char *syscall, const char *resource);

/* Whether the syscall waits on several descriptors, and so has no single resource. */
bool is_multiplexing(const char *syscall);

/* The next three functions accept NULL. A peer is a network address and port. */
bool is_peer(const char *resource);
bool is_path(const char *resource);
bool is_write(const char *syscall);

/* Whether the call reads from a pipe or a socket. */
bool is_channel_read(const char *syscall, const char *resource);
