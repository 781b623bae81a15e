// SPDX-License-Identifier: BSD-2-Clause
/* Finds functions in an ELF file, to put uprobes on them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct elf_function {
    const char *prefix; /* of the symbol: parameter types change between releases */
    uint64_t offset;    /* in the file; 0 if the function was not found */
};

/* Fills in each offset, from the exported symbols or else the full table. */
MUST_CHECK struct error *elf_find_functions(int fd, struct elf_function *functions, size_t count);
