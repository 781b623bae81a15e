// SPDX-License-Identifier: BSD-2-Clause
/* What the fuzz targets share. fuzzing.py says how to add one. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>

#include "base/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Checks an invariant. Unlike assert(), it cannot be compiled out. */
#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

/* An in-memory file, for the parsers that take a path. */
struct memory_file {
    int fd;
    char path[32];
};

static inline struct memory_file memory_file_of(const void *bytes, size_t size)
{
    struct memory_file file = {memfd_create("fuzz", MFD_CLOEXEC)};

    REQUIRE(file.fd >= 0 && write_all(file.fd, bytes, size) == 0);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}

static inline void memory_file_deinit(struct memory_file *file)
{
    close(file->fd);
}
#define AUTO_MEMORY_FILE CLEANUP(memory_file_deinit)
