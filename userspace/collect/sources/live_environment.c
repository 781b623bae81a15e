// SPDX-License-Identifier: BSD-2-Clause
/* Finds `environ` in a process's ELF symbols, and copies the variables from its memory. */
#include "collect/sources/live_environment.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/proc/procfs.h"
#include "collect/stacks/modules.h"

#define MAX_VARIABLES 16384 /* Kubernetes sets several for each service */
#define INITIAL_READ_BYTES 256
#define MAX_VARIABLE_BYTES (128 << 10) /* the kernel's limit */

struct search {
    struct module_table modules;
    uint64_t address;
};

/* An executable that refers to `environ` has its own copy of the symbol, which libc also uses. */
static void search_mapping(void *context, const struct space_change *change)
{
    struct search *search = context;
    const char *name = basename(change->path);
    bool is_main_program = !search->modules.modules;
    bool is_libc =
        starts_with(name, "libc.so") || starts_with(name, "libc-") || starts_with(name, "ld-musl");
    uint64_t file_address;
    Elf64_Sym symbol;

    if (search->address || !change->inode || !(is_main_program || is_libc))
        return;
    struct mapping mapping = module_table_map(&search->modules, change);

    if (mapping_file_address(change->pid, &mapping, mapping.address, &file_address) &&
        elf_find_export(mapping.module->file, "__environ", &symbol))
        search->address = mapping.address - file_address + symbol.st_value;
}

uint64_t live_environment_find(uint32_t pid)
{
    struct search search = {0};

    process_list_code_mappings(pid, search_mapping, &search);
    module_table_deinit(&search.modules);
    return search.address;
}

/*
 * Returns the variable's size including the terminator, or 0. Wipes any extra bytes that were read.
 */
static size_t read_variable(int fd, uint64_t address, size_t size, char *out)
{
    for (size_t wanted = INITIAL_READ_BYTES; wanted <= MAX_VARIABLE_BYTES; wanted *= 8) {
        ssize_t result = pread(fd, out, min_u64(wanted, size), (off_t)address);
        size_t got = result > 0 ? (size_t)result : 0, length = strnlen(out, got);
        size_t kept = length < got ? length + 1 : 0;

        explicit_bzero(out + kept, got - kept);
        if (kept || got < wanted)
            return kept;
    }
    return 0;
}

size_t live_environment_read(uint32_t pid, uint64_t address, size_t size, char *out)
{
    AUTO_CLOSE int fd = process_open_memory(pid);
    uint64_t array = 0, variable;
    size_t used = 0;

    if (pread(fd, &array, sizeof(array), (off_t)address) != sizeof(array))
        return 0;
    for (uint64_t i = 0; i < MAX_VARIABLES; i++) {
        off_t entry = (off_t)(array + i * sizeof(variable));

        if (pread(fd, &variable, sizeof(variable), entry) != sizeof(variable) || !variable)
            break;
        used += read_variable(fd, variable, size - used, out + used);
    }
    return used;
}
