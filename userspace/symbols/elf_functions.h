// SPDX-License-Identifier: BSD-2-Clause
/* Finds functions in an ELF file, to put uprobes on them. */
#pragma once

#include "symbols/elf_file.h"

struct elf_function {
    const char *prefix;     /* of the symbol: parameter types change between releases */
    const char *usual_rest; /* may be NULL; a whole name is found with no search */
    uint64_t offset;        /* in the file; 0 if the function was not found */
};

/*
 * Fills in each offset, from the exported symbols or else the full table. A local function is found
 * much sooner if the one listed before it is from the same source file.
 */
void elf_find_functions(const struct elf_file *file, struct elf_function *functions, size_t count);
