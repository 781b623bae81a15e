// SPDX-License-Identifier: BSD-2-Clause
/* Finds the function that contains an address. A name is read from the file only when needed. */
#pragma once

#include "symbols/elf_file.h"

struct symbol_index;

/* Borrows the file. NULL if it has no table of this type, SHT_SYMTAB or SHT_DYNSYM. */
struct symbol_index *symbol_index_create(const struct elf_file *file, GElf_Word type);
void symbol_index_destroy(struct symbol_index *index);

/* Returns the mangled name, which is valid as long as the index, or NULL. */
const char *symbol_index_find(struct symbol_index *index, uint64_t address);
