// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/elf_functions.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "symbols/demangle.h"

#define WINDOW_BYTES (256 << 10)
#define LONGEST_NAME_BYTES 4096
#define MAX_MATCHES 256
#define MAX_FRAGMENTS 65536
#define LONGEST_DEMANGLED_BYTES 1024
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

/* The part of a string table from the start of a name to a fragment that it holds. */
struct fragment {
    uint64_t name_offset;
    uint64_t offset;
};

struct named_search {
    const struct elf_file *file;
    struct symbol_table table;
    const char *name;
    VECTOR(struct fragment) fragments; /* in order */
    uint64_t *offsets;
    size_t count;
    size_t most;
};

bool may_be_native_function(const char *name)
{
    return *name && (!strchr(name, '.') || strchr(name, '('));
}

/* What every symbol of that name holds, mangled or not: "step" for "ns::Engine<int>::step(int)". */
static char *last_identifier(const char *name)
{
    AUTO_FREE char *shortened = copy_string(name);

    shorten_name(shortened);
    char *start = strrchr(shortened, ':');

    start = start ? start + 1 : shortened;
    start[strcspn(start, "<[")] = '\0';
    /* Operators are mangled to two letters. */
    return copy_string(starts_with(start, "operator") ? "_Z" : start);
}

static void find_fragments(struct named_search *search, const char *fragment)
{
    AUTO_FREE char *window = allocate(WINDOW_BYTES + LONGEST_NAME_BYTES, 1);
    const GElf_Shdr *names = &search->table.names;
    size_t length = strlen(fragment);

    for (uint64_t offset = 0; length && offset < names->sh_size; offset += WINDOW_BYTES) {
        size_t filled = min_u64(WINDOW_BYTES + LONGEST_NAME_BYTES, names->sh_size - offset);

        if (!read_all_at(search->file->fd, names->sh_offset + offset, filled, window))
            return;
        for (const char *at = window;
             (at = memmem(at, filled - (size_t)(at - window), fragment, length)) &&
             at < window + WINDOW_BYTES && search->fragments.count < MAX_FRAGMENTS;
             at++) {
            size_t place = (size_t)(at - window), reach = min_u64(place, LONGEST_DEMANGLED_BYTES);
            const char *before = memrchr(at - reach, '\0', reach);
            struct fragment found = {.name_offset =
                                         sub_sat(offset + place, LONGEST_DEMANGLED_BYTES),
                                     .offset = offset + place};

            if (before)
                found.name_offset = offset + (uint64_t)(before + 1 - window);
            vector_push(&search->fragments, found);
        }
    }
}

/* Only a qualified name may leave out its outer namespaces: `step` is not every class's. */
static bool is_same_cxx_name(const char *found, const char *wanted)
{
    size_t omitted = sub_sat(strlen(found), strlen(wanted));

    if (!ends_with(found, wanted))
        return false;
    return !omitted || (strstr(wanted, "::") && strchr(": ", found[omitted - 1]));
}

static void drop_all(char *text, const char *category)
{
    for (char *at = text; (at = strstr(at, category));)
        memmove(at, at + strlen(category), strlen(at + strlen(category)) + 1);
}

/* Changes `symbol`. */
static bool is_symbol_of(char *symbol, const char *wanted)
{
    /* Clones such as .isra.0 are called in the function's place. These two are pieces of it. */
    if (strstr(symbol, ".cold") || strstr(symbol, ".part"))
        return false;
    symbol[strcspn(symbol, ".@")] = '\0';
    if (strcmp(symbol, wanted) == 0)
        return true;
    /* A thunk goes on to the function, and a local class has its enclosing function's name. */
    if (!starts_with(symbol, "_Z") || starts_with(symbol, "_ZT") || starts_with(symbol, "_ZZ"))
        return false;
    AUTO_FREE char *name = demangle(symbol);

    drop_all(name, "[abi:cxx11]");
    if (is_same_cxx_name(name, wanted))
        return true;
    if (ends_with(name, " const"))
        name[strlen(name) - strlen(" const")] = '\0';
    char *parameters = strrchr(name, '(');

    if (is_same_cxx_name(name, wanted))
        return true;
    if (parameters && strchr(wanted, '<')) {
        *parameters = '\0';
        return is_same_cxx_name(name, wanted);
    }
    shorten_name(name);
    drop_all(name, "<>");
    return is_same_cxx_name(name, wanted);
}

static void add_offset(struct named_search *search, uint64_t address)
{
    uint64_t offset;

    if (!elf_offset_of(search->file, address, &offset))
        return;
    for (size_t i = 0; i < search->count; i++)
        if (search->offsets[i] == offset)
            return;
    search->offsets[search->count++] = offset;
}

static bool take_named(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct named_search *search = context;
    char name[LONGEST_DEMANGLED_BYTES];

    for (const Elf64_Sym *symbol = symbols;
         symbol < symbols + count && search->count < search->most; symbol++) {
        size_t next =
            vector_partition(&search->fragments, fragment, fragment->offset < symbol->st_name);

        if (!is_defined_function(symbol) || next == search->fragments.count ||
            search->fragments.items[next].name_offset > symbol->st_name)
            continue;
        elf_symbol_name(search->file, &search->table, symbol->st_name, sizeof(name), name);
        if (is_symbol_of(name, search->name))
            add_offset(search, symbol->st_value);
    }
    return search->count < search->most;
}

size_t elf_find_named_functions(const struct elf_file *file, const char *name, size_t most,
                                uint64_t *offsets) /* NOLINT(readability-non-const-parameter) */
{
    struct named_search search = {.file = file, .name = name, .offsets = offsets, .most = most};
    AUTO_FREE char *fragment = last_identifier(name);

    /* The full table has the exports too. */
    if (elf_symbol_table(file, SHT_SYMTAB, &search.table) ||
        elf_symbol_table(file, SHT_DYNSYM, &search.table))
        find_fragments(&search, fragment);
    if (search.fragments.count)
        elf_visit_symbols(file, &search.table, take_named, &search);
    vector_deinit(&search.fragments);
    return search.count;
}
