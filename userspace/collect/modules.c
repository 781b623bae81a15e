// SPDX-License-Identifier: BSD-2-Clause
#include "collect/modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "collect/procfs.h"
#include "symbols/debug_file.h"

#define SMALL_TABLE_BYTES (64 << 10)
#define TABLE_BYTES_PER_LOOKUP (16 << 10) /* indexing this much costs about as much as a sample */
#define MAX_OPEN_TRIES 4                  /* the first process to map it may be gone already */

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
            HASH_DEL(table->modules, module); /* NOLINT(clang-analyzer-*): it loses uthash's list */
            module_destroy(module);
        }
    }
}

struct mapping module_table_map(struct module_table *table, const struct space_change *change)
{
    /* The vDSO and generated code have no file, and are told apart by name. */
    struct module_key key = {change->device,
                             change->inode ?: hash_bytes(change->path, strlen(change->path))};
    struct module *module = hash_ensure(table->modules, key);

    if (!module->path) {
        module->path = copy_string(change->path);
        module->name = basename(module->path);
        module->open_tries = change->inode ? 0 : MAX_OPEN_TRIES;
    }
    return (struct mapping){change->address, change->size_bytes, change->offset, module};
}

/* A path may by now lead somewhere else. On btrfs and overlayfs, stat gives another device. */
static int open_if_same(int root_fd, const struct module *module)
{
    AUTO_CLOSE int fd = open_regular_file(root_fd, module->path);
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == module->key.inode &&
                   (status.st_dev == module->key.device || root_fd != AT_FDCWD)
               ? take_fd(&fd)
               : -1;
}

/* The first way takes CAP_SYS_ADMIN, and the second a process that is still there. */
static int open_mapped(uint32_t pid, const struct mapping *mapping)
{
    AUTO_FREE char *mapped =
        format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->address,
                      mapping->address + mapping->size_bytes);
    int fd = open_regular_file(AT_FDCWD, mapped);
    AUTO_CLOSE int root_fd = fd < 0 ? process_open_root(pid) : -1;

    if (root_fd >= 0)
        fd = open_if_same(root_fd, mapping->module);
    return fd < 0 ? open_if_same(AT_FDCWD, mapping->module) : fd;
}

static bool ensure_open(uint32_t pid, const struct mapping *mapping)
{
    struct module *module = mapping->module;

    if (!module->file && module->open_tries < MAX_OPEN_TRIES) {
        int fd = open_mapped(pid, mapping);

        module->open_tries++;
        if (fd >= 0)
            error_destroy(elf_file_open(fd, &module->file));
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

    if (module->has_sought_python || !ensure_open(pid, mapping))
        return module->python;
    module->has_sought_python = true;
    if (!is_python(module->file)) {
        if (table->closes_early && !was_open) {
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

static void load_symbols(struct module_table *table, uint32_t pid, struct module *module)
{
    AUTO_CLOSE int root_fd = process_open_root(pid);
    AUTO_FREE char *build_id = elf_build_id(module->file);

    module->has_sought_symbols = true;
    module->symbols = symbol_index_create(module->file, SHT_SYMTAB);
    if (!module->symbols)
        module->debug_file =
            debug_file_find(module->file, root_fd < 0 ? AT_FDCWD : root_fd, module->path);
    if (!module->symbols)
        module->symbols = module->debug_file ? symbol_index_create(module->debug_file, SHT_SYMTAB)
                                             : symbol_index_create(module->file, SHT_DYNSYM);
    capture_add(table->writer, &(struct record){RECORD_MODULE, monotonic_ns(),
                                                .module = {module->path, build_id}});
}

/* A large table is read once its samples have cost as much. Most are hit only as they load. */
static bool is_worth_indexing(struct module *module)
{
    struct symbol_table table;

    return !elf_symbol_table(module->file, SHT_SYMTAB, &table) ||
           table.symbols.sh_size <= SMALL_TABLE_BYTES + ++module->lookups * TABLE_BYTES_PER_LOOKUP;
}

const char *module_function(struct module_table *table, uint32_t pid, struct module *module,
                            uint64_t file_address, bool is_only_clue)
{
    if (!module->has_sought_symbols &&
        (table->indexes_at_once || is_only_clue || is_worth_indexing(module)))
        load_symbols(table, pid, module);
    return module->symbols ? symbol_index_find(module->symbols, file_address) : NULL;
}

Dwarf_CFI *module_cfi(struct module *module)
{
    if (!module->has_sought_cfi)
        module->cfi = dwarf_getcfi_elf(module->file->elf);
    module->has_sought_cfi = true;
    return module->cfi;
}
