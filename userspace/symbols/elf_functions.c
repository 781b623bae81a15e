// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/elf_functions.h"

#include <gelf.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/vector.h"

#define WINDOW_BYTES (256 << 10)
#define LONGEST_NAME_BYTES 4096
#define MAX_MATCHES 256

/* A place in a string table where a wanted name begins. */
struct name_match {
    uint64_t offset;
    struct elf_function *function;
};

struct name_matches {
    VECTOR(struct name_match) list;
};

DEFINE_GUARD(Elf *, elf_end)

/* Addresses and file offsets differ in some libraries, TensorFlow's among them. */
static uint64_t file_offset(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && address >= segment.p_vaddr &&
            address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

/* What lies past WINDOW_BYTES is there only to finish names that begin before it. */
static void match_window(const char *window, size_t filled, uint64_t window_offset,
                         struct elf_function *function, struct name_matches *matches)
{
    size_t length = strlen(function->prefix);

    for (const char *at = window;
         (at = memmem(at, filled - (size_t)(at - window), function->prefix, length)) &&
         at < window + WINDOW_BYTES && matches->list.count < MAX_MATCHES;
         at++) {
        /* A dot marks a piece that the compiler split off, such as .cold. */
        if (!strchr(at, '.'))
            vector_push(&matches->list,
                        (struct name_match){window_offset + (uint64_t)(at - window), function});
    }
}

/* The frameworks have 80 MB of names, so they are searched a window at a time, and not loaded. */
static void match_names(int fd, const GElf_Shdr *names, struct elf_function *functions,
                        size_t count, struct name_matches *matches)
{
    AUTO_FREE char *window = allocate(WINDOW_BYTES + LONGEST_NAME_BYTES + 1, 1);

    for (uint64_t offset = 0; offset < names->sh_size; offset += WINDOW_BYTES) {
        size_t filled = min_u64(WINDOW_BYTES + LONGEST_NAME_BYTES, names->sh_size - offset);

        if (!read_all_at(fd, names->sh_offset + offset, filled, window))
            return;
        window[filled] = '\0';
        for (size_t i = 0; i < count; i++)
            if (!functions[i].offset)
                match_window(window, filled, offset, &functions[i], matches);
    }
}

static void search_table(int fd, Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
                         struct elf_function *functions, size_t count)
{
    struct name_matches matches = {0};
    GElf_Shdr names;
    GElf_Sym symbol;

    if (gelf_getshdr(elf_getscn(elf, header->sh_link), &names))
        match_names(fd, &names, functions, count, &matches);
    Elf_Data *symbols = matches.list.count ? elf_getdata(section, NULL) : NULL;

    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        vector_for_each (match, &matches.list)
            if (match->offset == symbol.st_name && !match->function->offset)
                match->function->offset = file_offset(elf, symbol.st_value);
    }
    vector_deinit(&matches.list);
}

static bool are_all_found(const struct elf_function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!functions[i].offset)
            return false;
    return true;
}

struct error *elf_find_functions(int fd, struct elf_function *functions, size_t count)
{
    static const GElf_Word tables[] = {SHT_DYNSYM, SHT_SYMTAB};

    elf_version(EV_CURRENT);
    /* Read, not mapped: the job could shorten the file under a mapping, and so kill us. */
    CLEANUP(elf_end_indirect) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!elf || elf_kind(elf) != ELF_K_ELF)
        return error_new("not an ELF file");

    for (size_t i = 0; i < ARRAY_LENGTH(tables) && !are_all_found(functions, count); i++) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
            if (gelf_getshdr(section, &header) && header.sh_type == tables[i])
                search_table(fd, elf, section, &header, functions, count);
    }
    return NULL;
}
