// SPDX-License-Identifier: BSD-2-Clause
/* Finds functions in an ELF file, to put uprobes on them. */
#pragma once

#include "symbols/elf_file.h"

struct elf_function {
    /* The start of the mangled name. The rest, the parameter types, varies between versions. */
    const char *prefix;
    const char *usual_suffix; /* the likely rest, tried first to avoid a search; may be NULL */
    uint64_t offset;          /* its file offset; 0 if the function was not found */
};

/*
 * Fills in each function's offset, from the exported symbols or else .symtab. A local
 * function is found much faster if the function listed before it is from the same source file.
 */
void elf_find_functions(const struct elf_file *file, struct elf_function *functions, size_t count);

/* False for a dotted name such as Engine.step, which is a Python function. */
bool may_be_native_function(const char *name);

/*
 * Finds the functions that a user may mean by `name`: a symbol, or a C++ name with or without its
 * parameters and outer namespaces. Stores up to `max_count` distinct offsets, and returns how many.
 */
size_t elf_find_named_functions(const struct elf_file *file, const char *name, size_t max_count,
                                uint64_t *offsets);
