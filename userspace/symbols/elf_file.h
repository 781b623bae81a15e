// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads an ELF file that belongs to the job. The file is never mapped: if the job truncated it, we
 * would get SIGBUS.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "base/error.h"

struct elf_file {
    int fd;
    Elf *elf;
};

/* Takes ownership of `fd`, even on failure. */
MUST_CHECK struct error *elf_file_open(int fd, struct elf_file **file);
void elf_file_close(struct elf_file *file);
DEFINE_GUARD(struct elf_file *, elf_file_close)
#define AUTO_ELF CLEANUP(elf_file_close_indirect)

/*
 * Convert between virtual addresses and file offsets, which differ in some libraries. Both return
 * false if no segment holds the value.
 */
bool elf_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_address_of_code(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* Reads the initial value of a variable from the file. */
bool elf_read_at_address(const struct elf_file *file, uint64_t address, size_t size, void *out);

/* Returns the build id in hexadecimal, as a new string, or NULL if the file has none. */
char *elf_build_id(const struct elf_file *file);

struct symbol_table {
    GElf_Shdr symbols;
    GElf_Shdr names;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. */
bool elf_symbol_table(const struct elf_file *file, GElf_Word type, struct symbol_table *table);

#define ELF_MAX_SYMBOLS (1 << 23)

static inline bool is_defined_function(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

bool elf_read_symbol(const struct elf_file *file, const struct symbol_table *table, uint32_t index,
                     Elf64_Sym *symbol);

/*
 * Passes the symbols to `sink` a few thousand at a time, because a framework's library may have
 * half a million. Stops when `sink` returns false.
 */
typedef bool symbol_sink(void *context, const Elf64_Sym *symbols, size_t count);
void elf_visit_symbols(const struct elf_file *file, const struct symbol_table *table,
                       symbol_sink *sink, void *context);

/* Reads a symbol's name, truncated to fit `size`. The name is empty if it cannot be read. */
void elf_symbol_name(const struct elf_file *file, const struct symbol_table *table,
                     uint32_t name_offset, size_t size, char *out);

/* Looks up an exported symbol in the file's GNU hash table. */
bool elf_find_export(const struct elf_file *file, const char *name, Elf64_Sym *symbol);
