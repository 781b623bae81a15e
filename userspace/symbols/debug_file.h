// SPDX-License-Identifier: BSD-2-Clause
/* Finds the symbols that were split off a stripped file, in the places where gdb looks. */
#pragma once

#include "symbols/elf_file.h"

/* Returns a descriptor, or -1. */
typedef int debug_file_opener(void *context, const char *path);

/*
 * `path` is that of `file`, as `open_file` takes paths. Returns NULL unless a file is found
 * with the same build id, or failing one the checksum of the debug link.
 */
struct elf_file *debug_file_find(const struct elf_file *file, const char *path,
                                 debug_file_opener *open_file, void *context);

/*
 * Opens nothing but a regular file: opening a device can have effects. No link leads out of
 * `root_fd`, unless that is AT_FDCWD. Returns -1 and an errno on failure.
 */
int open_regular_file(int root_fd, const char *path);
