// SPDX-License-Identifier: BSD-2-Clause
/* Opens the programs, libraries and debug files of a process, with the caller's own rights. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct code_location {
    uint32_t pid; /* `path` is under this process's root directory; 0 for the caller's */
    /* The addresses at which that process maps the file; both are 0 if there is no mapping. */
    uint64_t start;
    uint64_t end;
    uint64_t device;
    uint64_t inode; /* 0 if any file at that path will do */
    char path[PATH_MAX];
};

/*
 * O_PATH descriptors of the mapped file and of the process's root directory. Opening them needs
 * rights over the process, not the file. Either may be -1.
 */
struct code_handles {
    int mapping_fd;
    int root_fd;
};

/* `directory_fd` is the process's directory in /proc, or -1. */
struct code_handles code_handles_open(int directory_fd, const struct code_location *location);
void code_handles_close(struct code_handles *handles);

struct code_file_status {
    struct stat stat;
    uint64_t filesystem; /* the magic number from statfs */
};

/*
 * Returns a descriptor, or -1 with errno set: ENOENT if the file has gone, and ENOEXEC if it is not
 * a program, library or debug file.
 */
int code_file_open(const struct code_handles *handles, const struct code_location *location,
                   struct code_file_status *status);

/* Whether an errno from code_file_open means that the file exists but cannot be read. */
bool code_file_is_unreadable(int errnum);

#define UNREADABLE_CODE_REMEDY "let the job's user read it, or put it on a local disk"
