// SPDX-License-Identifier: BSD-2-Clause
/* Looks up syscall names and traits by number. */
#include "collect/probes/syscall_table.h"

#include <asm/unistd.h>
#include <stddef.h>

#include "base/os/syscalls.h"

static const char *const names[SYSCALL_LIMIT] = {
#include "syscall_names.inc" /* generated from the kernel's headers */
    [SYSCALL_OTHER] = "other",
};

const char *syscall_name(uint32_t number)
{
    return number < SYSCALL_LIMIT ? names[number] : NULL;
}

uint16_t syscall_traits(uint64_t number)
{
    return number < SYSCALL_LIMIT ? (uint16_t)syscall_traits_by_name(names[number]) : 0;
}

void syscall_fill_traits(uint16_t traits[SYSCALL_LIMIT])
{
    for (size_t number = 0; number < SYSCALL_LIMIT; number++)
        traits[number] = syscall_traits(number);
}
