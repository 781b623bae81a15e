// SPDX-License-Identifier: BSD-2-Clause
/* Redirects a function by patching its dynamic symbol and every loaded object's GOT. */
#include "agent/cupti/interpose.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "agent/ring/old_glibc.h"

#if defined(__x86_64__)
#define RELOCATION_CALL R_X86_64_JUMP_SLOT
#define RELOCATION_ADDRESS R_X86_64_GLOB_DAT
#else
#define RELOCATION_CALL R_AARCH64_JUMP_SLOT
#define RELOCATION_ADDRESS R_AARCH64_GLOB_DAT
#endif

struct patcher {
    const struct interposition *list;
    size_t count;
    int memory_fd;
};

/*
 * Writes through /proc/self/mem, because the page may be read-only, and mprotect would race with a
 * thread that is still applying relocations to the page.
 */
static bool write_word(const struct patcher *patcher, const void *address, uintptr_t value)
{
    return pwrite(patcher->memory_fd, &value, sizeof(value), (off_t)address) == sizeof(value);
}

static void patch_symbol(const struct patcher *patcher, const struct interposition *entry)
{
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;

    if (dladdr1(entry->original, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
        info.dli_saddr == entry->original)
        write_word(patcher, &symbol->st_value,
                   symbol->st_value + (uintptr_t)entry->replacement - (uintptr_t)entry->original);
}

static void patch_slots(const struct patcher *patcher, uintptr_t base, uintptr_t table,
                        size_t first, size_t size_bytes)
{
    /* `table` is still relative to `base` if glibc has not yet relocated the dynamic section. */
    const ElfW(Rela) *relocations = (void *)(table < base ? base + table : table);

    for (size_t i = first; table && i < size_bytes / sizeof(*relocations); i++) {
        uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
        void **slot = (void *)(base + relocations[i].r_offset);

        if (type != RELOCATION_CALL && type != RELOCATION_ADDRESS)
            continue;
        for (size_t j = 0; j < patcher->count; j++)
            if (patcher->list[j].original && *slot == patcher->list[j].original)
                write_word(patcher, slot, (uintptr_t)patcher->list[j].replacement);
    }
}

static int patch_object(struct dl_phdr_info *object, size_t size, void *patcher)
{
    uintptr_t tags[DT_NUM] = {0}, relative_count = 0;

    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
             entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
                tags[entry->d_tag] = entry->d_un.d_val;
            else if (entry->d_tag == DT_RELACOUNT)
                relative_count = entry->d_un.d_val;
        }
    }
    patch_slots(patcher, object->dlpi_addr, tags[DT_JMPREL], 0, tags[DT_PLTRELSZ]);
    patch_slots(patcher, object->dlpi_addr, tags[DT_RELA], relative_count, tags[DT_RELASZ]);
    return 0;
}

void interpose(const struct interposition *list, size_t count)
{
    struct patcher patcher = {
        .list = list,
        .count = count,
        .memory_fd = open("/proc/self/mem", O_WRONLY | O_CLOEXEC),
    };

    if (patcher.memory_fd < 0)
        return;
    /* Patch the symbols first, so that a binding made in the meantime gets the replacement. */
    for (size_t i = 0; i < count; i++)
        if (list[i].original)
            patch_symbol(&patcher, &list[i]);
    dl_iterate_phdr(patch_object, &patcher);
    close(patcher.memory_fd);
}
