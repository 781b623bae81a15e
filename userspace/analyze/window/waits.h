// SPDX-License-Identifier: BSD-2-Clause
/* What kind of thing a thread waits for, as far as its syscall and resource say. */
#pragma once

#include <stdbool.h>

enum wait_kind {
    WAIT_OTHER_THREAD, /* a futex, a child, or several descriptors: see who ends it */
    WAIT_PIPE,
    WAIT_LOCAL_SOCKET,
    WAIT_SEMAPHORE, /* a lock of Python's, or what its queues are made of */
    WAIT_LOCK,
    WAIT_GIL,
    WAIT_PEER,
    WAIT_FILE_READ,
    WAIT_FILE_WRITE,
    WAIT_FAULT,
    WAIT_MEMORY,
    WAIT_SLEEP,
};

/* `is_stream` is CYCLE_ON_STREAM, and `is_io` CYCLE_IOWAIT. */
enum wait_kind wait_kind_of(const char *syscall, const char *resource, bool is_stream, bool is_io);

/* Servers wait in such calls, and on such files, for as long as they have no work. */
bool is_idle_read(const char *syscall, const char *resource);

/* One that waits on several descriptors, and so has no resource of its own. */
bool is_multiplexing(const char *syscall);

/* Each takes NULL. */
bool is_peer(const char *resource);
bool is_path(const char *resource);
bool is_write(const char *syscall);

/* From a pipe or a socket. */
bool is_channel_read(const char *syscall, const char *resource);
