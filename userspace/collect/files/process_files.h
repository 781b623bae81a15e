// SPDX-License-Identifier: BSD-2-Clause
/*
 * The files in /proc/PID that a collector reads. The broker opens no other file there for it. These
 * functions open them with the caller's own rights, and never parse their contents.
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
    PROC_THREAD_STATUS, /* `number` is the tid */
    PROC_DORMANT_RING,  /* an agent's ring at the addresses `number` to `end`; read-write */
    /* The files below are copied into a memfd, because the kernel checks rights at each read. */
    PROC_ROOT_LINK,
    PROC_THREAD_SYSCALL, /* `number` is the tid */
    PROC_FD_INFO,        /* `number` is the descriptor */
    PROC_ALL_FD_INFO,    /* all the fdinfo files, joined; each entry begins with "pos:" */
    PROC_FILE_KINDS,
};

struct process_file {
    uint32_t kind; /* enum process_file_kind */
    uint32_t pid;
    /* The meaning of these two depends on `kind`. */
    uint64_t number;
    uint64_t end;
};

static inline bool process_file_is_copied(const struct process_file *file)
{
    return file->kind >= PROC_ROOT_LINK;
}

/*
 * These three return a descriptor, or -1 with errno set. Like a pidfd, the directory's descriptor
 * keeps referring to the same process if its pid is reused.
 */
int process_directory_open(uint32_t pid);
int process_file_open_at(int directory_fd, const struct process_file *file);
int process_mapping_open_at(int directory_fd, uint64_t start, uint64_t end); /* with O_PATH */

/* Opens the file behind an O_PATH descriptor for I/O. */
int reopen(int handle, int flags);
