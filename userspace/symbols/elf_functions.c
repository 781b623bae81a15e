// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/elf_functions.h"

#include <gelf.h>
#include <stdbool.h>
#include <string.h>

#include "base/cursor.h"
#include "base/text.h"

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

static const char *name_at(const Elf_Data *names, size_t offset)
{
    struct cursor cursor = cursor_over(names->d_buf, names->d_size);

    cursor_slice(&cursor, offset);
    return cursor.failed ? "" : cursor_string(&cursor);
}

static void search_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
                         struct elf_function *functions, size_t count)
{
    Elf_Data *symbols = elf_getdata(section, NULL);
    Elf_Data *names = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    GElf_Sym symbol;

    if (!symbols || !names || !names->d_buf)
        return;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = name_at(names, symbol.st_name);

        /* A dot marks a piece that the compiler split off, such as .cold. */
        for (struct elf_function *function = functions; function < functions + count; function++)
            if (!function->offset && starts_with(name, function->prefix) && !strchr(name, '.'))
                function->offset = file_offset(elf, symbol.st_value);
    }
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
                search_table(elf, section, &header, functions, count);
    }
    return NULL;
}
