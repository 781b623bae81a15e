// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/elf_functions.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"

#define WINDOW_BYTES (256 << 10)
#define LONGEST_NAME_BYTES 4096
#define MAX_MATCHES 256
#define NEARBY_BYTES (32 << 10)

/* A place in a string table where a wanted name begins. */
struct name_match {
    uint64_t offset;
    struct elf_function *function;
};

struct search {
    const struct elf_file *file;
    struct symbol_table table;
    VECTOR(struct name_match) matches;
    struct elf_function *local;
    uint64_t near_address;
};

/* A dot marks a piece that the compiler split off, such as .cold. */
static bool is_whole_function(const char *name)
{
    return !strchr(name, '.');
}

/* What lies past WINDOW_BYTES is there only to finish names that begin before it. */
static void match_window(struct search *search, const char *window, size_t filled,
                         uint64_t window_offset, struct elf_function *function)
{
    size_t length = strlen(function->prefix);

    for (const char *at = window;
         (at = memmem(at, filled - (size_t)(at - window), function->prefix, length)) &&
         at < window + WINDOW_BYTES && search->matches.count < MAX_MATCHES;
         at++) {
        if (is_whole_function(at))
            vector_push(&search->matches,
                        (struct name_match){window_offset + (uint64_t)(at - window), function});
    }
}

/* The frameworks have 80 MB of names, so they are searched a window at a time, and not loaded. */
static void match_names(struct search *search, struct elf_function *functions, size_t count)
{
    AUTO_FREE char *window = allocate(WINDOW_BYTES + LONGEST_NAME_BYTES + 1, 1);
    const GElf_Shdr *names = &search->table.names;

    for (uint64_t offset = 0; offset < names->sh_size; offset += WINDOW_BYTES) {
        size_t filled = min_u64(WINDOW_BYTES + LONGEST_NAME_BYTES, names->sh_size - offset);

        if (!read_all_at(search->file->fd, names->sh_offset + offset, filled, window))
            return;
        window[filled] = '\0';
        for (size_t i = 0; i < count; i++)
            if (!functions[i].offset)
                match_window(search, window, filled, offset, &functions[i]);
    }
}

static bool take_matches(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct search *search = context;

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
        vector_for_each (match, &search->matches)
            if (match->offset == symbol->st_name && !match->function->offset &&
                is_defined_function(symbol))
                elf_offset_of(search->file, symbol->st_value, &match->function->offset);
    return true;
}

static bool are_all_found(const struct elf_function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!functions[i].offset)
            return false;
    return true;
}

static void search_by_name(struct search *search, struct elf_function *functions, size_t count)
{
    if (are_all_found(functions, count))
        return;
    match_names(search, functions, count);
    if (search->matches.count)
        elf_visit_symbols(search->file, &search->table, take_matches, search);
    vector_deinit(&search->matches);
}

static bool take_neighbour(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct search *search = context;
    char name[512];

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        if (symbol->st_value - search->near_address + NEARBY_BYTES > UINT64_C(2) * NEARBY_BYTES ||
            !is_defined_function(symbol) || search->local->offset)
            continue;
        elf_symbol_name(search->file, &search->table, symbol->st_name, sizeof(name), name);
        if (starts_with(name, search->local->prefix) && is_whole_function(name))
            elf_offset_of(search->file, symbol->st_value, &search->local->offset);
    }
    return !search->local->offset;
}

static void find_usual_export(const struct elf_file *file, struct elf_function *function)
{
    AUTO_FREE char *name = format_string("%s%s", function->prefix, function->usual_rest ?: "");
    Elf64_Sym symbol;

    if (elf_find_export(file, name, &symbol) && is_defined_function(&symbol))
        elf_offset_of(file, symbol.st_value, &function->offset);
}

void elf_find_functions(const struct elf_file *file, struct elf_function *functions, size_t count)
{
    struct search search = {.file = file};

    for (size_t i = 0; i < count; i++)
        find_usual_export(file, &functions[i]);
    bool has_full_table = elf_symbol_table(file, SHT_SYMTAB, &search.table);

    for (size_t i = 1; has_full_table && i < count; i++) {
        search.local = &functions[i];
        if (!functions[i].offset && functions[i - 1].offset &&
            elf_address_of_code(file, functions[i - 1].offset, &search.near_address))
            elf_visit_symbols(file, &search.table, take_neighbour, &search);
    }
    if (elf_symbol_table(file, SHT_DYNSYM, &search.table))
        search_by_name(&search, functions, count);
    if (elf_symbol_table(file, SHT_SYMTAB, &search.table))
        search_by_name(&search, functions, count);
}
