// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes that retry until done, and atomic creation of output files. */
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

/* Reads exactly `size` bytes. Returns false on an error, or if the file is too short. */
bool read_all_at(int fd, uint64_t offset, size_t size, void *out);

/* Makes the error "cannot ACTION PATH: reason (remedy)", for a failure to write output. */
ERROR_CONSTRUCTOR struct error *output_error(int errnum, const char *action, const char *path);

/* Like mkdir -p. */
MUST_CHECK struct error *make_directories(const char *path);

typedef struct error *file_producer(FILE *out, void *context);

/*
 * Writes a file with mode 0600, which appears at `path` only when it is complete. "-" is standard
 * output. An existing file that is not regular, such as a pipe, is written directly.
 */
MUST_CHECK struct error *write_file(const char *path, file_producer *produce, void *context);
