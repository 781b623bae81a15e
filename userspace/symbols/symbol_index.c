// SPDX-License-Identifier: BSD-2-Clause
/* A compact index from addresses to the symbols of an ELF file. */
#include "symbols/symbol_index.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/vector.h"

/*
 * Sorting a framework's symbols, or even copying them, would cost more than resolving all the
 * samples. So the index keeps only four bytes for each symbol. A bucket covers 4 KiB of addresses,
 * in slots of 8 bytes. The four bytes give the symbol's slot, and the next symbol in its bucket.
 * The symbol itself is read when a lookup needs it.
 */
#define BUCKET_SHIFT 12
#define SLOT_SHIFT 3
#define MAX_FUNCTION_BUCKETS 256 /* how far back to search for a function's start */
#define MAX_BUCKET_SYMBOLS 2048  /* a bucket full of two-byte functions; limits a forged table */
#define NAME_BYTES 512

struct link {
    uint32_t next : 32 - BUCKET_SHIFT + SLOT_SHIFT; /* a symbol's index; 0 for none */
    uint32_t slot : BUCKET_SHIFT - SLOT_SHIFT;
};
_Static_assert(ELF_MAX_SYMBOLS <= 1 << (32 - BUCKET_SHIFT + SLOT_SHIFT), "an index must fit");

struct function {
    uint32_t key; /* the symbol's index */
    uint64_t address;
    uint64_t size_bytes;
    UT_hash_handle hh;
    char name[];
};

struct symbol_index {
    const struct elf_file *file;
    struct symbol_table table;
    VECTOR(struct link) links;
    VECTOR(uint32_t) buckets;
    struct function *functions;
};

static uint32_t slot_of(uint64_t address)
{
    return (address & ((1 << BUCKET_SHIFT) - 1)) >> SLOT_SHIFT;
}

static bool add_functions(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct symbol_index *index = context;

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        size_t bucket = symbol->st_value >> BUCKET_SHIFT;
        struct link link = {.next = 0, .slot = slot_of(symbol->st_value)};

        if (is_defined_function(symbol) && symbol->st_value <= UINT32_MAX) {
            while (index->buckets.count <= bucket)
                vector_push(&index->buckets, 0);
            link.next = index->buckets.items[bucket];
            index->buckets.items[bucket] = (uint32_t)index->links.count;
        }
        vector_push(&index->links, link);
    }
    return true;
}

struct symbol_index *symbol_index_create(const struct elf_file *file, GElf_Word type)
{
    struct symbol_table table;

    if (!elf_symbol_table(file, type, &table))
        return NULL;
    struct symbol_index *index = allocate(1, sizeof(*index));

    index->file = file;
    index->table = table;
    vector_reserve(&index->links,
                   min_u64(table.symbols.sh_size / sizeof(Elf64_Sym), ELF_MAX_SYMBOLS) + 1);
    elf_visit_symbols(file, &table, add_functions, index);
    return index;
}

void symbol_index_destroy(struct symbol_index *index)
{
    vector_deinit(&index->links);
    vector_deinit(&index->buckets);
    hash_destroy(index->functions, free);
    free(index);
}

static const struct function *read_function(struct symbol_index *index, uint32_t number)
{
    char name[NAME_BYTES] = "";
    Elf64_Sym symbol = {0};

    if (elf_read_symbol(index->file, &index->table, number, &symbol))
        elf_symbol_name(index->file, &index->table, symbol.st_name, sizeof(name), name);
    size_t length = strcspn(name, ".@"); /* without suffixes such as .cold and @GLIBC_2.34 */
    struct function *function = allocate(1, sizeof(*function) + length + 1);

    *function =
        (struct function){.key = number, .address = symbol.st_value, .size_bytes = symbol.st_size};
    memcpy(function->name, name, length);
    hash_add(index->functions, function);
    return function;
}

/*
 * Returns the bucket's last function that starts at or before `address`, or NULL. A slot gives only
 * an approximate address, so this reads the symbols in the address's own slot and in the nearest
 * occupied slot before it.
 */
static const struct function *last_in_bucket(struct symbol_index *index, size_t bucket,
                                             uint64_t address)
{
    const struct link *links = index->links.items;
    uint32_t address_slot = bucket == address >> BUCKET_SHIFT ? slot_of(address) : UINT32_MAX,
             min_slot = 0;
    uint32_t first = index->buckets.items[bucket];
    const struct function *best = NULL;

    for (uint32_t symbol = first, left = MAX_BUCKET_SYMBOLS; symbol && left--;
         symbol = links[symbol].next)
        if (links[symbol].slot < address_slot && links[symbol].slot > min_slot)
            min_slot = links[symbol].slot;
    for (uint32_t symbol = first, left = MAX_BUCKET_SYMBOLS; symbol && left--;
         symbol = links[symbol].next) {
        if (links[symbol].slot < min_slot || links[symbol].slot > address_slot)
            continue;
        const struct function *function =
            hash_find(index->functions, symbol) ?: read_function(index, symbol);

        if (function->address <= address && (!best || function->address > best->address))
            best = function;
    }
    return best;
}

const char *symbol_index_find(struct symbol_index *index, uint64_t address)
{
    size_t end = min_u64((address >> BUCKET_SHIFT) + 1, index->buckets.count);
    const struct function *function = NULL;

    for (size_t bucket = end; !function && bucket-- > sub_sat(end, MAX_FUNCTION_BUCKETS);)
        function = last_in_bucket(index, bucket, address);
    if (!function || !function->name[0])
        return NULL;
    /* Treat a size of 0 as unlimited, because hand-written assembly often gives no size. */
    uint64_t size_bytes = function->size_bytes ?: INT32_MAX;

    return address - function->address < size_bytes ? function->name : NULL;
}
