// SPDX-License-Identifier: BSD-2-Clause
/* Loads the kernel's functions into an array that is sorted by address. */
#include "symbols/kallsyms.h"

#include <errno.h>

#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"

/* kallsyms gives no sizes. An address further than this past a symbol is in unlisted code. */
#define MAX_FUNCTION_BYTES (1 << 17)

struct kernel_symbol {
    uint64_t address;
    size_t name_offset;
};

struct kallsyms {
    VECTOR(struct kernel_symbol) functions;
    VECTOR(char) names;
};

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;

    return COMPARE(a->address, b->address) ?: COMPARE(a->name_offset, b->name_offset);
}

/* "ADDRESS TYPE NAME[\t[MODULE]]" */
static void add_line(struct kallsyms *symbols, const char *line)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);

    if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
        return;
    const char *name = rest + 3;
    size_t length = strcspn(name, ".\t\n"); /* without suffixes such as .isra.0 */

    vector_push(&symbols->functions,
                (struct kernel_symbol){.address = address, .name_offset = symbols->names.count});
    vector_reserve(&symbols->names, symbols->names.count + length + 1);
    *(char *)mempcpy(symbols->names.items + symbols->names.count, name, length) = '\0';
    symbols->names.count += length + 1;
}

struct error *kallsyms_load(const char *path, struct kallsyms **out)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    if (!file)
        return error_system(errno, "cannot open %s", path);
    struct kallsyms *symbols = allocate(1, sizeof(*symbols));
    while (getline(&line, &capacity, file) >= 0)
        add_line(symbols, line);
    if (!symbols->functions.count) {
        kallsyms_destroy(symbols);
        return error_new("%s hides its addresses (reading them needs CAP_SYSLOG, and "
                         "kernel.kptr_restrict below 2)",
                         path);
    }
    vector_sort(&symbols->functions, compare_symbols);
    *out = symbols;
    return NULL;
}

void kallsyms_destroy(struct kallsyms *symbols)
{
    vector_deinit(&symbols->functions);
    vector_deinit(&symbols->names);
    free(symbols);
}

const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address)
{
    size_t after = vector_partition(&symbols->functions, symbol, symbol->address <= address);

    if (!after || address - symbols->functions.items[after - 1].address > MAX_FUNCTION_BYTES)
        return NULL;
    return symbols->names.items + symbols->functions.items[after - 1].name_offset;
}

uint64_t kallsyms_address_of(const char *path, const char *name)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *line = NULL, *ending = format_string(" %s\n", name);
    size_t capacity = 0;

    while (file && getline(&line, &capacity, file) >= 0)
        if (ends_with(line, ending))
            return strtoull(line, NULL, 16);
    return 0;
}
