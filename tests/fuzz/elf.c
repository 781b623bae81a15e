// SPDX-License-Identifier: BSD-2-Clause
/* Makes every query that the collector makes of a job's ELF file. */
#include "symbols/elf_functions.h"
#include "symbols/python_build.h"
#include "symbols/symbol_index.h"
#include "tests/fuzz/fuzz.h"

static void name_addresses(const struct elf_file *file, GElf_Word type, uint64_t size_bytes)
{
    struct symbol_index *index = symbol_index_create(file, type);

    for (uint64_t offset = 0, address; index && offset < size_bytes; offset += 64) {
        const char *name =
            elf_address_of_code(file, offset, &address) ? symbol_index_find(index, address) : NULL;

        free(copy_string(name));
    }
    if (index)
        symbol_index_destroy(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf_function functions[] = {{"exported"}, {"with_", "rest"}, {"with"}, {"local"}};
    AUTO_ELF struct elf_file *file = NULL;
    AUTO_ERROR struct error *error = elf_file_open(memory_file_of(data, size).fd, &file);

    if (error)
        return 0;
    free(elf_build_id(file));
    elf_find_functions(file, functions, ARRAY_LENGTH(functions));
    elf_find_named_functions(file, "Engine::execute", 4, (uint64_t[4]){0});
    name_addresses(file, SHT_SYMTAB, size);
    name_addresses(file, SHT_DYNSYM, size);
    struct python_build build;

    if (is_python(file))
        error_destroy(python_build_describe(file, &build));
    return 0;
}
