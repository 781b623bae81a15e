// SPDX-License-Identifier: BSD-2-Clause
/*
 * A module is a file that the job maps as code. Each is opened, and its tables read, when first
 * needed.
 */
#pragma once

#include "base/hash.h"
#include "capture/writer.h"
#include "collect/files/code_files.h"
#include "collect/proc/space_change.h"
#include "symbols/python_build.h"
#include "symbols/symbol_index.h"
#include "symbols/unwind.h"

struct module_key {
    uint64_t device;
    uint64_t inode;
};

struct module {
    struct module_key key;
    struct module_table *table;
    char *path;
    const char *name; /* the last component of `path` */
    unsigned open_tries;
    uint64_t lookups;      /* how many names were asked for before the symbols were indexed */
    bool is_mapped;        /* only for module_table_forget_unmapped */
    struct elf_file *file; /* NULL until it has been opened */
    struct elf_file *debug_file;
    struct symbol_index *symbols;
    Dwarf_CFI *cfi;
    bool has_tried_symbols;
    bool has_tried_cfi;
    bool has_tried_python;
    bool has_tried_step_function;
    bool has_step_function;
    struct python_build *python; /* NULL unless the module is a supported Python */
    UT_hash_handle hh;
};

struct mapping {
    uint64_t address;
    uint64_t size_bytes;
    uint64_t offset; /* in the file */
    struct module *module;
};

struct module_table {
    struct module *modules;
    struct capture_writer *writer; /* may be NULL, if no symbols are asked for */
    unsigned unreadable_count;     /* unreadable files other than Python; limits the notices */
    bool indexes_eagerly;          /* index a symbol table on first use, however large it is */
    /* If so, files other than Python are closed early, to let their mounts be unmounted. */
    bool is_for_monitor;
};

void module_table_deinit(struct module_table *table);
/* Frees the modules whose `is_mapped` is false, and clears the flag in the others. */
void module_table_forget_unmapped(struct module_table *table);

/* Returns the mapping that a SPACE_MAPPED change describes. Adds its module if that is new. */
struct mapping module_table_map(struct module_table *table, const struct space_change *change);

/* Fills in `location`, by which the mapped file can be opened. */
void mapping_locate(uint32_t pid, const struct mapping *mapping, struct code_location *location);

/*
 * These two fail if the file cannot be read. `pid` is a process that has the mapping.
 * `file_address` receives `address`, converted to the addresses that the file's symbols use.
 */
bool mapping_file_address(uint32_t pid, const struct mapping *mapping, uint64_t address,
                          uint64_t *file_address);
const struct python_build *mapping_python(struct module_table *table, uint32_t pid,
                                          const struct mapping *mapping);

/*
 * Returns the name of the function at `file_address`, or NULL. mapping_file_address must have
 * opened the module. A large symbol table is read only after enough lookups, unless `is_only_clue`
 * says that the name is the only clue to what a thread is doing.
 */
const char *module_function(struct module_table *table, uint32_t pid, struct module *module,
                            uint64_t file_address, bool is_only_clue);
Dwarf_CFI *module_cfi(struct module *module);
