// SPDX-License-Identifier: BSD-2-Clause
/* Opens mapped files, and loads their symbols, unwind tables and Python layouts on demand. */
#include "collect/stacks/modules.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/ipc/broker_client.h"
#include "symbols/debug_file.h"

#define SMALL_TABLE_BYTES (64 << 10)      /* a symbol table up to this size is indexed at once */
#define TABLE_BYTES_PER_LOOKUP (16 << 10) /* indexing this much costs about as much as a sample */
/* Retried, as the first process to map it may have exited. */
#define MAX_OPEN_TRIES 4
#define MAX_UNREADABLE_NOTICES 3

static void module_destroy(struct module *module)
{
    if (module->cfi)
        dwarf_cfi_end(module->cfi);
    if (module->symbols)
        symbol_index_destroy(module->symbols);
    elf_file_close_indirect(&module->debug_file);
    elf_file_close_indirect(&module->file);
    free(module->python);
    free(module->path);
    free(module);
}

void module_table_deinit(struct module_table *table)
{
    hash_destroy(table->modules, module_destroy);
}

void module_table_forget_unmapped(struct module_table *table)
{
    hash_for_each (module, table->modules) {
        if (module->is_mapped) {
            module->is_mapped = false;
        } else {
            HASH_DEL(table->modules, module); /* NOLINT(clang-analyzer-*): false positive */
            module_destroy(module);
        }
    }
}

struct mapping module_table_map(struct module_table *table, const struct space_change *change)
{
    /* The vDSO and generated code have no file, and are told apart by name. */
    struct module_key key = {
        .device = change->device,
        .inode = change->inode ?: hash_bytes(change->path, strlen(change->path)),
    };
    struct module *module = hash_ensure(table->modules, key);

    if (!module->path) {
        module->table = table;
        module->path = copy_string(change->path);
        module->name = basename(module->path);
        module->open_tries = change->inode ? 0 : MAX_OPEN_TRIES;
    }
    return (struct mapping){
        .address = change->address,
        .size_bytes = change->size_bytes,
        .offset = change->offset,
        .module = module,
    };
}

void mapping_locate(uint32_t pid, const struct mapping *mapping, struct code_location *location)
{
    *location = (struct code_location){
        .pid = pid,
        .start = mapping->address,
        .end = mapping->address + mapping->size_bytes,
        .device = mapping->module->key.device,
        .inode = mapping->module->key.inode,
    };
    snprintf(location->path, sizeof(location->path), "%s", mapping->module->path);
}

/* The monitor sees every program on the host, so it warns only about unreadable Python files. */
static void report_unreadable(const struct module *module, int errnum)
{
    struct module_table *table = module->table;
    bool is_python = starts_with(module->name, "python") || starts_with(module->name, "libpython");

    if (!table->writer)
        return;
    if (!is_python && (table->is_for_monitor || ++table->unreadable_count > MAX_UNREADABLE_NOTICES))
        return;
    capture_notice(table->writer, "No %s from %s: cannot read it: %s (" UNREADABLE_CODE_REMEDY ").",
                   is_python ? "Python stacks" : "function names", module->path, strerror(errnum));
}

static bool ensure_open(uint32_t pid, const struct mapping *mapping)
{
    struct module *module = mapping->module;
    struct code_location location;

    if (module->file || module->open_tries >= MAX_OPEN_TRIES)
        return module->file != NULL;
    mapping_locate(pid, mapping, &location);
    int fd = process_open_code(&location);

    module->open_tries++;
    if (fd >= 0) {
        error_destroy(elf_file_open(fd, &module->file));
    } else if (code_file_is_unreadable(errno)) {
        module->open_tries = MAX_OPEN_TRIES;
        report_unreadable(module, errno);
    }
    return module->file != NULL;
}

bool mapping_file_address(uint32_t pid, const struct mapping *mapping, uint64_t address,
                          uint64_t *file_address)
{
    return ensure_open(pid, mapping) &&
           elf_address_of_code(mapping->module->file, address - mapping->address + mapping->offset,
                               file_address);
}

const struct python_build *mapping_python(struct module_table *table, uint32_t pid,
                                          const struct mapping *mapping)
{
    struct module *module = mapping->module;
    bool was_open = module->file != NULL;

    if (module->has_tried_python || !ensure_open(pid, mapping))
        return module->python;
    module->has_tried_python = true;
    if (!is_python(module->file)) {
        if (table->is_for_monitor && !was_open) {
            elf_file_close(take(module->file));
            module->open_tries = 0;
        }
        return NULL;
    }

    AUTO_FREE struct python_build *build = allocate(1, sizeof(*build));
    AUTO_ERROR struct error *error = python_build_describe(module->file, build);
    if (error)
        capture_notice(table->writer,
                       "No Python stacks from %s: %s (use a standard build of " READABLE_PYTHONS
                       ").",
                       module->path, error->message);
    else
        module->python = take(build);
    return module->python;
}

static int open_debug_file(void *pid, const char *path)
{
    struct code_location location = {.pid = *(uint32_t *)pid};

    snprintf(location.path, sizeof(location.path), "%s", path);
    return process_open_code(&location);
}

static void load_symbols(struct module_table *table, uint32_t pid, struct module *module)
{
    AUTO_FREE char *build_id = elf_build_id(module->file);

    module->has_tried_symbols = true;
    module->symbols = symbol_index_create(module->file, SHT_SYMTAB);
    if (!module->symbols)
        module->debug_file = debug_file_find(module->file, module->path, open_debug_file, &pid);
    if (!module->symbols)
        module->symbols = module->debug_file ? symbol_index_create(module->debug_file, SHT_SYMTAB)
                                             : symbol_index_create(module->file, SHT_DYNSYM);
    struct record record = {
        .kind = RECORD_MODULE,
        .time_ns = monotonic_ns(),
        .module = {.path = module->path, .build_id = build_id},
    };

    capture_add(table->writer, &record);
}

/*
 * A large table is indexed once the samples in its module have cost as much as indexing would. The
 * wait pays off because most libraries are sampled only while they load.
 */
static bool is_worth_indexing(struct module *module)
{
    struct symbol_table table;

    return !elf_symbol_table(module->file, SHT_SYMTAB, &table) ||
           table.symbols.sh_size <= SMALL_TABLE_BYTES + ++module->lookups * TABLE_BYTES_PER_LOOKUP;
}

const char *module_function(struct module_table *table, uint32_t pid, struct module *module,
                            uint64_t file_address, bool is_only_clue)
{
    if (!module->has_tried_symbols &&
        (table->indexes_eagerly || is_only_clue || is_worth_indexing(module)))
        load_symbols(table, pid, module);
    return module->symbols ? symbol_index_find(module->symbols, file_address) : NULL;
}

Dwarf_CFI *module_cfi(struct module *module)
{
    if (!module->has_tried_cfi)
        module->cfi = dwarf_getcfi_elf(module->file->elf);
    module->has_tried_cfi = true;
    return module->cfi;
}
