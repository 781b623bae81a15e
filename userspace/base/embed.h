// SPDX-License-Identifier: BSD-2-Clause
/* Embeds text files in the program. The Makefile must list them as prerequisites of the .o file. */
#pragma once

#define EMBEDDED_FILE(path) ".incbin \"" path "\"\n"

/* Defines the string `name`, which holds the contents of `files`, concatenated. */
#define EMBED(name, files)                                                                         \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n" files ".byte 0\n.popsection");  \
    extern __attribute__((visibility("hidden"))) const char(name)[]
