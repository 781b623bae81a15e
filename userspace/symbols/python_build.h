// SPDX-License-Identifier: BSD-2-Clause
/* Recognises a CPython in an executable or a library, and says how its objects are laid out. */
#pragma once

#include "formats/python_layout.h"
#include "symbols/elf_file.h"

#define READABLE_PYTHONS "CPython 3.9 to 3.15"

/* Addresses are relative to the file, with no load bias. */
struct python_build {
    unsigned minor;
    struct python_process process;
    uint64_t code_type; /* the address of PyCode_Type */
    uint64_t none;      /* the address of None */
    uint16_t code_flags_offset;
    uint16_t qualified_name_offset;  /* an offset in a code object; 0 before 3.11 */
    uint16_t non_ascii_header_bytes; /* the header's size in a non-ASCII string object */
    uint16_t header_padding;         /* extra bytes per object in a free-threaded build */
    uint16_t string_kind_bit;        /* the first bit of the character width in a string's state */
};

bool is_python(const struct elf_file *file);

/* Fails, with an error that names the version, for any version or variant that is not known. */
MUST_CHECK struct error *python_build_describe(const struct elf_file *file,
                                               struct python_build *build);
