// SPDX-License-Identifier: BSD-2-Clause
/* Opens the programs, libraries and debug files of a process, with the caller's own rights. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct code_location {
    uint32_t pid;   /* in whose root the path is; 0 for ours */
    uint64_t start; /* of a mapping of it in that process; both are 0 if there is none */
    uint64_t end;
    uint64_t device;
    uint64_t inode; /* 0 if any file at that path will do */
    char path[PATH_MAX];
};

/* Getting these takes rights over the process, and none over the file. Either may be -1. */
struct code_handles {
    int mapping_fd;
    int root_fd;
};

/* `directory_fd` is the process's in /proc, or -1. */
struct code_handles code_handles_open(int directory_fd, const struct code_location *location);
void code_handles_close(struct code_handles *handles);

struct code_file_status {
    struct stat stat;
    uint64_t filesystem; /* its magic number */
};

/*
 * Returns a descriptor, or -1 and an errno: ENOENT if the file has gone, and ENOEXEC if it is no
 * program, library or debug file.
 */
int code_file_open(const struct code_handles *handles, const struct code_location *location,
                   struct code_file_status *status);

/* Whether such an errno means that there is a file of code, and we cannot read it. */
bool code_file_is_unreadable(int errnum);

#define UNREADABLE_CODE_REMEDY "let the job's user read it, or put it on a local disk"
