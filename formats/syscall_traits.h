// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The classes of syscall. userspace/base/os/syscalls.c says which syscalls are in each. */
#pragma once

enum syscall_trait {
    /* The probes get the low 16 bits. */
    SYSCALL_TAKES_FD = 1 << 0, /* the first argument is a descriptor */
    SYSCALL_POLLS = 1 << 1,    /* takes an array of struct pollfd and its length */
    SYSCALL_RETURNS_FD = 1 << 2,
    SYSCALL_MAY_FETCH_INPUT = 1 << 3, /* short calls are reported too, for inferring steps */
    SYSCALL_IS_FUTEX = 1 << 4,
    SYSCALL_RECEIVES = 1 << 5, /* short calls are reported too: they show whom a poll waited for */
    SYSCALL_CLOSES = 1 << 6,
    /* Which argument is a path. SYSCALL_TAKES_PATH matches any of the three. */
    SYSCALL_PATH_1 = 1 << 7,
    SYSCALL_PATH_2 = 1 << 8,
    SYSCALL_PATH_3 = 1 << 9,
    SYSCALL_TAKES_PATH = SYSCALL_PATH_1 | SYSCALL_PATH_2 | SYSCALL_PATH_3,
    SYSCALL_TAKES_DIRECTORY = 1 << 10, /* the argument before the path is a directory's fd */

    /* The analysis classifies waits by the remaining bits. */
    SYSCALL_CHANGES_FILES = 1 << 16,
    SYSCALL_WRITES_DATA = 1 << 17,  /* its result is the number of bytes written */
    SYSCALL_READS_FILES = 1 << 18,  /* it is about files even if no path is known */
    SYSCALL_READS_STREAM = 1 << 19, /* it can read from a pipe or a socket */
    SYSCALL_WAITS_FOR_ASYNC_IO = 1 << 20,
    SYSCALL_MULTIPLEXES = 1 << 21, /* it waits on several descriptors */
    SYSCALL_SLEEPS = 1 << 22,
    SYSCALL_LOCKS = 1 << 23,
    SYSCALL_MAPS_MEMORY = 1 << 24,
};
