// SPDX-License-Identifier: BSD-2-Clause
/* Searches an ELF file's symbols for functions, by mangled prefix or by a user's name. */
#include "symbols/elf_functions.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "symbols/demangle.h"

#define WINDOW_BYTES (256 << 10)
#define WINDOW_OVERLAP_BYTES 4096
#define MAX_MATCHES 256
#define MAX_OCCURRENCES 65536
#define MAX_SYMBOL_BYTES 1024
#define NEARBY_BYTES (32 << 10) /* how far to look around the previous function in the list */

/* An offset in a string table at which a wanted name begins. */
struct name_match {
    uint64_t offset;
    struct elf_function *function;
};

struct search {
    const struct elf_file *file;
    struct symbol_table table;
    VECTOR(struct name_match) matches;
    struct elf_function *wanted; /* what find_nearby_function looks for */
    uint64_t previous_address;   /* of the function that is listed before `wanted` */
};

/* A dot marks a piece that the compiler split off, such as .cold. */
static bool is_whole_function(const char *name)
{
    return !strchr(name, '.');
}

/* The bytes past WINDOW_BYTES are there only to complete names that begin earlier. */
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
                        (struct name_match){.offset = window_offset + (uint64_t)(at - window),
                                            .function = function});
    }
}

/* The frameworks have 80 MB of names, so they are searched a window at a time, and not loaded. */
static void match_names(struct search *search, struct elf_function *functions, size_t count)
{
    AUTO_FREE char *window = allocate(WINDOW_BYTES + WINDOW_OVERLAP_BYTES + 1, 1);
    const GElf_Shdr *names = &search->table.names;

    for (uint64_t offset = 0; offset < names->sh_size; offset += WINDOW_BYTES) {
        size_t filled = min_u64(WINDOW_BYTES + WINDOW_OVERLAP_BYTES, names->sh_size - offset);

        if (!read_all_at(search->file->fd, names->sh_offset + offset, filled, window))
            return;
        window[filled] = '\0';
        for (size_t i = 0; i < count; i++)
            if (!functions[i].offset)
                match_window(search, window, filled, offset, &functions[i]);
    }
}

static bool resolve_matches(void *context, const Elf64_Sym *symbols, size_t count)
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

static void search_by_prefix(struct search *search, struct elf_function *functions, size_t count)
{
    if (are_all_found(functions, count))
        return;
    match_names(search, functions, count);
    if (search->matches.count)
        elf_visit_symbols(search->file, &search->table, resolve_matches, search);
    vector_deinit(&search->matches);
}

static bool find_nearby_function(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct search *search = context;
    char name[512];

    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        /* Within NEARBY_BYTES on either side. An address below that range wraps to a huge value. */
        bool is_nearby = symbol->st_value - search->previous_address + NEARBY_BYTES <=
                         UINT64_C(2) * NEARBY_BYTES;

        if (!is_nearby || !is_defined_function(symbol) || search->wanted->offset)
            continue;
        elf_symbol_name(search->file, &search->table, symbol->st_name, sizeof(name), name);
        if (starts_with(name, search->wanted->prefix) && is_whole_function(name))
            elf_offset_of(search->file, symbol->st_value, &search->wanted->offset);
    }
    return !search->wanted->offset;
}

static void find_usual_export(const struct elf_file *file, struct elf_function *function)
{
    AUTO_FREE char *name = format_string("%s%s", function->prefix, function->usual_suffix ?: "");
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
        search.wanted = &functions[i];
        if (!functions[i].offset && functions[i - 1].offset &&
            elf_address_of_code(file, functions[i - 1].offset, &search.previous_address))
            elf_visit_symbols(file, &search.table, find_nearby_function, &search);
    }
    if (elf_symbol_table(file, SHT_DYNSYM, &search.table))
        search_by_prefix(&search, functions, count);
    if (elf_symbol_table(file, SHT_SYMTAB, &search.table))
        search_by_prefix(&search, functions, count);
}

/*
 * An occurrence of the wanted identifier in a string table. Linkers share the tails of names, so
 * any symbol whose name begins between `name_offset` and `offset` contains the identifier.
 */
struct occurrence {
    uint64_t name_offset; /* where the string that contains the identifier begins */
    uint64_t offset;      /* where the identifier begins */
};

struct named_search {
    const struct elf_file *file;
    struct symbol_table table;
    const char *name;
    VECTOR(struct occurrence) occurrences; /* sorted by offset */
    uint64_t *offsets;
    size_t count;
    size_t max_count;
};

bool may_be_native_function(const char *name)
{
    return *name && (!strchr(name, '.') || strchr(name, '('));
}

/*
 * Returns the identifier that every symbol for `name` contains, mangled or not: "step" for
 * "ns::Engine<int>::step(int)".
 */
static char *last_identifier(const char *name)
{
    AUTO_FREE char *shortened = copy_string(name);

    shorten_cxx_name(shortened);
    char *start = strrchr(shortened, ':');

    start = start ? start + 1 : shortened;
    start[strcspn(start, "<[")] = '\0';
    /* An operator is mangled to two letters, so consider every C++ symbol. */
    return copy_string(starts_with(start, "operator") ? "_Z" : start);
}

static void find_occurrences(struct named_search *search, const char *identifier)
{
    AUTO_FREE char *window = allocate(WINDOW_BYTES + WINDOW_OVERLAP_BYTES, 1);
    const GElf_Shdr *names = &search->table.names;
    size_t length = strlen(identifier);

    for (uint64_t offset = 0; length && offset < names->sh_size; offset += WINDOW_BYTES) {
        size_t filled = min_u64(WINDOW_BYTES + WINDOW_OVERLAP_BYTES, names->sh_size - offset);

        if (!read_all_at(search->file->fd, names->sh_offset + offset, filled, window))
            return;
        for (const char *at = window;
             (at = memmem(at, filled - (size_t)(at - window), identifier, length)) &&
             at < window + WINDOW_BYTES && search->occurrences.count < MAX_OCCURRENCES;
             at++) {
            size_t position = (size_t)(at - window), reach = min_u64(position, MAX_SYMBOL_BYTES);
            const char *before = memrchr(at - reach, '\0', reach);
            struct occurrence found = {.name_offset = sub_sat(offset + position, MAX_SYMBOL_BYTES),
                                       .offset = offset + position};

            if (before)
                found.name_offset = offset + (uint64_t)(before + 1 - window);
            vector_push(&search->occurrences, found);
        }
    }
}

/*
 * Only a qualified name may omit outer namespaces, so that `step` does not match the method `step`
 * of every class.
 */
static bool is_same_cxx_name(const char *found, const char *wanted)
{
    size_t omitted = sub_sat(strlen(found), strlen(wanted));

    if (!ends_with(found, wanted))
        return false;
    return !omitted || (strstr(wanted, "::") && strchr(": ", found[omitted - 1]));
}

static void remove_all(char *text, const char *substring)
{
    for (char *at = text; (at = strstr(at, substring));)
        memmove(at, at + strlen(substring), strlen(at + strlen(substring)) + 1);
}

/* Whether `symbol` is the function that the user calls `wanted`. Modifies `symbol`. */
static bool is_symbol_of(char *symbol, const char *wanted)
{
    /*
     * Accept a clone such as .isra.0, since callers use it instead of the function. Reject .cold
     * and .part, which are only pieces of the function.
     */
    if (strstr(symbol, ".cold") || strstr(symbol, ".part"))
        return false;
    symbol[strcspn(symbol, ".@")] = '\0';
    if (strcmp(symbol, wanted) == 0)
        return true;
    /*
     * Skip thunks (_ZT), which jump to the function, and local entities (_ZZ), whose names include
     * their enclosing function's.
     */
    if (!starts_with(symbol, "_Z") || starts_with(symbol, "_ZT") || starts_with(symbol, "_ZZ"))
        return false;
    AUTO_FREE char *name = demangle(symbol);

    remove_all(name, "[abi:cxx11]");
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
    shorten_cxx_name(name);
    remove_all(name, "<>");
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

static bool collect_named_functions(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct named_search *search = context;
    char name[MAX_SYMBOL_BYTES];

    for (const Elf64_Sym *symbol = symbols;
         symbol < symbols + count && search->count < search->max_count; symbol++) {
        size_t next = vector_partition(&search->occurrences, occurrence,
                                       occurrence->offset < symbol->st_name);

        if (!is_defined_function(symbol) || next == search->occurrences.count ||
            search->occurrences.items[next].name_offset > symbol->st_name)
            continue;
        elf_symbol_name(search->file, &search->table, symbol->st_name, sizeof(name), name);
        if (is_symbol_of(name, search->name))
            add_offset(search, symbol->st_value);
    }
    return search->count < search->max_count;
}

size_t elf_find_named_functions(const struct elf_file *file, const char *name, size_t max_count,
                                uint64_t *offsets) /* NOLINT(readability-non-const-parameter) */
{
    struct named_search search = {
        .file = file, .name = name, .offsets = offsets, .max_count = max_count};
    AUTO_FREE char *identifier = last_identifier(name);

    /* One table is enough, because .symtab has the exported symbols too. */
    if (elf_symbol_table(file, SHT_SYMTAB, &search.table) ||
        elf_symbol_table(file, SHT_DYNSYM, &search.table))
        find_occurrences(&search, identifier);
    if (search.occurrences.count)
        elf_visit_symbols(file, &search.table, collect_named_functions, &search);
    vector_deinit(&search.occurrences);
    return search.count;
}
