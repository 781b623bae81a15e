// SPDX-License-Identifier: BSD-2-Clause
/* Finds the symbols that were split off a stripped file, in the places where gdb looks. */
#pragma once

#include "symbols/elf_file.h"

/*
 * `path` is that of `file` beneath the directory `root_fd`. Returns NULL unless a file is found
 * with the same build id, or failing one the checksum of the debug link.
 */
struct elf_file *debug_file_find(const struct elf_file *file, int root_fd, const char *path);

/*
 * Opens nothing but a regular file: opening a device can have effects. No link leads out of
 * `root_fd`, unless that is AT_FDCWD. Returns -1 on failure.
 */
int open_regular_file(int root_fd, const char *path);
