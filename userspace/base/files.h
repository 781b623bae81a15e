// SPDX-License-Identifier: BSD-2-Clause
/* Whole reads and writes, and files that appear complete or not at all. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"

DEFINE_GUARD(FILE *, fclose)
#define AUTO_FCLOSE CLEANUP(fclose_indirect)
DEFINE_GUARD(DIR *, closedir)
#define AUTO_CLOSEDIR CLEANUP(closedir_indirect)

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Returns 0 or an errno. */
int write_all(int fd, const void *bytes, size_t size);

/* False on an error or a short file. */
bool read_all_at(int fd, uint64_t offset, size_t size, void *out);

/* "cannot ACTION PATH: reason (remedy)", for a failure to create or write output. */
ERROR_CONSTRUCTOR struct error *output_error(int errnum, const char *action, const char *path);

MUST_CHECK struct error *make_directories(const char *path);

typedef struct error *file_producer(FILE *out, void *context);

/*
 * Writes a private file, which gets its name only when it is whole. "-" is standard output, and
 * what exists but is no regular file, such as a pipe, is written in place.
 */
MUST_CHECK struct error *write_file(const char *path, file_producer *produce, void *context);
