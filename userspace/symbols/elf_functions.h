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

/* A dotted name, such as Engine.step, is Python's. */
bool may_be_native_function(const char *name);

/*
 * Finds the functions that a user may mean by `name`: a symbol, or a C++ name with or without its
 * parameters and outer namespaces. Fills in at most `most` distinct offsets, and returns how many.
 */
size_t elf_find_named_functions(const struct elf_file *file, const char *name, size_t most,
                                uint64_t *offsets);
