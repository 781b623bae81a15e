// SPDX-License-Identifier: BSD-2-Clause
/* Finds the separate debug file of a stripped ELF file, in the places where gdb looks. */
#pragma once

#include "symbols/elf_file.h"

/* Returns a descriptor, or -1. */
typedef int debug_file_opener(void *context, const char *path);

/*
 * `path` is the path of `file`, in the form that `open_file` expects. A debug file must have the
 * same build id, or if `file` has none, the checksum in its debug link. Returns NULL if there is no
 * such debug file.
 */
struct elf_file *debug_file_find(const struct elf_file *file, const char *path,
                                 debug_file_opener *open_file, void *context);

/*
 * Opens `path` only if it is a regular file, because opening a device can have side effects. Unless
 * `root_fd` is AT_FDCWD, the path and its symbolic links are resolved as if that directory were /.
 * Returns -1 and sets errno on failure.
 */
int open_regular_file(int root_fd, const char *path);
