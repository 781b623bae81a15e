// SPDX-License-Identifier: BSD-2-Clause
/* Reads an ELF file's headers with libelf, and its symbols with pread. */
#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"

#define LARGEST_PAGE_BYTES 65536
#define BATCH_SYMBOLS 2048
#define MAX_BUILD_ID_BYTES 64
#define MAX_HASH_CHAIN_SYMBOLS 4096

struct error *elf_file_open(int fd, struct elf_file **out)
{
    AUTO_ELF struct elf_file *file = allocate(1, sizeof(*file));

    elf_version(EV_CURRENT);
    file->fd = fd;
    file->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || gelf_getclass(file->elf) != ELFCLASS64)
        return error_new("not a 64-bit ELF file");
    *out = take(file);
    return NULL;
}

void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    close_indirect(&file->fd);
    free(file);
}

bool elf_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
            *offset = address - segment.p_vaddr + segment.p_offset;
            return true;
        }
    }
    return false;
}

bool elf_address_of_code(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;

    /* `offset` may lie a little before the segment, because a mapping begins at a page boundary. */
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            offset + LARGEST_PAGE_BYTES > segment.p_offset &&
            offset < segment.p_offset + segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_read_at_address(const struct elf_file *file, uint64_t address, size_t size, void *out)
{
    uint64_t offset;

    return elf_offset_of(file, address, &offset) && read_all_at(file->fd, offset, size, out);
}

char *elf_build_id(const struct elf_file *file)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);

    if (size < 2 || size > MAX_BUILD_ID_BYTES)
        return NULL;
    char *text = allocate((size_t)size * 2 + 1, 1);
    for (ssize_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    return text;
}

static bool find_section(const struct elf_file *file, GElf_Word type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return true;
    return false;
}

bool elf_symbol_table(const struct elf_file *file, GElf_Word type, struct symbol_table *table)
{
    return find_section(file, type, &table->symbols) &&
           gelf_getshdr(elf_getscn(file->elf, table->symbols.sh_link), &table->names);
}

bool elf_read_symbol(const struct elf_file *file, const struct symbol_table *table, uint32_t index,
                     Elf64_Sym *symbol)
{
    return read_all_at(file->fd, table->symbols.sh_offset + index * sizeof(*symbol),
                       sizeof(*symbol), symbol);
}

void elf_visit_symbols(const struct elf_file *file, const struct symbol_table *table,
                       symbol_sink *sink, void *context)
{
    AUTO_FREE Elf64_Sym *batch = allocate(BATCH_SYMBOLS, sizeof(*batch));
    size_t total = min_u64(table->symbols.sh_size / sizeof(*batch), ELF_MAX_SYMBOLS);

    for (size_t done = 0; done < total; done += BATCH_SYMBOLS) {
        size_t count = min_u64(total - done, BATCH_SYMBOLS);

        if (!read_all_at(file->fd, table->symbols.sh_offset + done * sizeof(*batch),
                         count * sizeof(*batch), batch) ||
            !sink(context, batch, count))
            return;
    }
}

void elf_symbol_name(const struct elf_file *file, const struct symbol_table *table,
                     uint32_t name_offset, size_t size, char *out)
{
    size_t wanted = min_u64(size - 1, sub_sat(table->names.sh_size, name_offset));

    bool was_read = read_all_at(file->fd, table->names.sh_offset + name_offset, wanted, out);

    out[was_read ? wanted : 0] = '\0';
}

static uint32_t word_at(const struct elf_file *file, uint64_t offset)
{
    uint32_t word;

    return read_all_at(file->fd, offset, sizeof(word), &word) ? word : 0;
}

static bool is_export_named(const struct elf_file *file, const struct symbol_table *table,
                            uint32_t index, const char *name, Elf64_Sym *symbol)
{
    char found[256];

    if (!elf_read_symbol(file, table, index, symbol))
        return false;
    elf_symbol_name(file, table, symbol->st_name, sizeof(found), found);
    return symbol->st_shndx != SHN_UNDEF && strcmp(found, name) == 0;
}

/* The table is a header, a Bloom filter, buckets, and a hash for each symbol from `first` on. */
bool elf_find_export(const struct elf_file *file, const char *name, Elf64_Sym *symbol)
{
    struct symbol_table table;
    GElf_Shdr section;
    struct {
        uint32_t buckets, first, filter_words, shift;
    } header;

    if (!elf_symbol_table(file, SHT_DYNSYM, &table) ||
        !find_section(file, SHT_GNU_HASH, &section) ||
        !read_all_at(file->fd, section.sh_offset, sizeof(header), &header) || !header.buckets)
        return false;
    uint64_t buckets_offset =
        section.sh_offset + sizeof(header) + header.filter_words * UINT64_C(8);
    uint64_t hashes_offset = buckets_offset + header.buckets * UINT64_C(4);
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint32_t index = word_at(file, buckets_offset + hash % header.buckets * UINT64_C(4));

    for (int i = 0; index && index >= header.first && i < MAX_HASH_CHAIN_SYMBOLS; i++, index++) {
        uint32_t other = word_at(file, hashes_offset + (index - header.first) * UINT64_C(4));

        if ((other | 1) == (hash | 1) && is_export_named(file, &table, index, name, symbol))
            return true;
        if (other & 1) /* the last of its bucket */
            break;
    }
    return false;
}
