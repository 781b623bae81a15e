// SPDX-License-Identifier: BSD-2-Clause
/* Recognises a CPython in an executable or a library, and says how its objects are laid out. */
#pragma once

#include "formats/python_layout.h"
#include "symbols/elf_file.h"

/* Addresses are those of the file, before it is loaded. */
struct python_build {
    unsigned minor;
    struct python_process process;
    uint64_t code_type;
    uint64_t none;
    uint16_t code_flags;
    uint16_t code_instructions; /* 0 where a frame's position is an index */
    uint16_t ascii_bytes;       /* the headers of the two kinds of string */
    uint16_t compact_bytes;
};

bool is_python(const struct elf_file *file);

/* Refuses, by name, any version or variant that it does not know. */
MUST_CHECK struct error *python_build_describe(const struct elf_file *file,
                                               struct python_build *build);
