// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/symbol_index.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/vector.h"

/* Sorting a framework's symbols would cost more than all the samples, so they go in buckets. */
#define BUCKET_SHIFT 12
#define MAX_FUNCTION_BUCKETS 256
#define NAME_BYTES 512

struct function {
    uint32_t address;
    uint32_t size_bytes;
    uint32_t name_offset;
    uint32_t next; /* in its bucket; an index plus one */
};

struct known_name {
    uint32_t key; /* the function's address */
    UT_hash_handle hh;
    char text[];
};

struct symbol_index {
    const struct elf_file *file;
    struct symbol_table table;
    VECTOR(struct function) functions;
    VECTOR(uint32_t) buckets;
    struct known_name *names;
};

static void add_functions(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct symbol_index *index = context;

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        size_t bucket = symbol->st_value >> BUCKET_SHIFT;

        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_value > UINT32_MAX)
            continue;
        while (index->buckets.count <= bucket)
            vector_push(&index->buckets, 0);
        vector_push(&index->functions,
                    (struct function){(uint32_t)symbol->st_value, (uint32_t)symbol->st_size,
                                      symbol->st_name, index->buckets.items[bucket]});
        index->buckets.items[bucket] = (uint32_t)index->functions.count;
    }
}

struct symbol_index *symbol_index_create(const struct elf_file *file, GElf_Word type)
{
    struct symbol_table table;

    if (!elf_symbol_table(file, type, &table))
        return NULL;
    struct symbol_index *index = allocate(1, sizeof(*index));

    index->file = file;
    index->table = table;
    elf_visit_symbols(file, &table, add_functions, index);
    return index;
}

void symbol_index_destroy(struct symbol_index *index)
{
    vector_deinit(&index->functions);
    vector_deinit(&index->buckets);
    hash_destroy(index->names, free);
    free(index);
}

static const struct function *last_function_before(const struct symbol_index *index,
                                                   uint64_t address)
{
    const struct function *best = NULL;
    size_t end = min_u64((address >> BUCKET_SHIFT) + 1, index->buckets.count);

    for (size_t bucket = end; !best && bucket > excess(end, MAX_FUNCTION_BUCKETS); bucket--) {
        for (uint32_t next = index->buckets.items[bucket - 1]; next;) {
            const struct function *function = &index->functions.items[next - 1];

            if (function->address <= address &&
                (!best || (COMPARE(function->address, best->address)
                               ?: COMPARE(function->size_bytes, best->size_bytes)) > 0))
                best = function;
            next = function->next;
        }
    }
    return best;
}

const char *symbol_index_find(struct symbol_index *index, uint64_t address)
{
    const struct function *function = last_function_before(index, address);

    /* Hand-written assembly often has no size. */
    if (!function || (function->size_bytes && address - function->address >= function->size_bytes))
        return NULL;
    struct known_name *name = hash_find(index->names, function->address);

    if (!name) {
        char text[NAME_BYTES];

        elf_symbol_name(index->file, &index->table, function->name_offset, sizeof(text), text);
        size_t length = strcspn(text, ".@"); /* less suffixes such as .cold and @GLIBC_2.34 */

        name = allocate(1, sizeof(*name) + length + 1);
        name->key = function->address;
        memcpy(name->text, text, length);
        hash_add(index->names, name);
    }
    return name->text[0] ? name->text : NULL;
}
