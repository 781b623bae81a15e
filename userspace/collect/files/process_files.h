// SPDX-License-Identifier: BSD-2-Clause
/*
 * The files in /proc/PID that a collector reads, and the only ones that the broker opens for it.
 * This opens them with the caller's own rights, and never looks at what a process has put in them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum process_file_kind {
    PROC_STAT,
    PROC_STATUS,
    PROC_CMDLINE,
    PROC_CGROUP,
    PROC_TIME_OFFSETS,
    PROC_NET_DEVICES,
    PROC_MAPS,
    PROC_ENVIRON,
    PROC_MEMORY,
    PROC_THREADS,       /* the directory */
    PROC_THREAD_STATUS, /* of the thread `number` */
    PROC_DORMANT_RING,  /* mapped from `number` to `end`, if it is an agent's ring; for writing */
    /* The kernel checks the rights of whoever reads these, so they are copied into memory. */
    PROC_ROOT_LINK,
    PROC_THREAD_SYSCALL, /* of the thread `number` */
    PROC_FD_INFO,        /* of the descriptor `number` */
    PROC_ALL_FD_INFO,    /* one after another; each begins with "pos:" */
    PROC_FILE_KINDS,
};

struct process_file {
    uint32_t kind; /* enum process_file_kind */
    uint32_t pid;
    uint64_t number;
    uint64_t end;
};

static inline bool process_file_is_copied(const struct process_file *file)
{
    return file->kind >= PROC_ROOT_LINK;
}

/* All return a descriptor, or -1 and an errno. The directory stays that process's, as a pidfd does.
 */
int process_directory_open(uint32_t pid);
int process_file_open_at(int directory_fd, const struct process_file *file);
int process_mapping_open_at(int directory_fd, uint64_t start, uint64_t end); /* with O_PATH */

/* Opens for real what was opened with O_PATH. */
int reopen(int handle, int flags);
