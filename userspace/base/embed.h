// SPDX-License-Identifier: BSD-2-Clause
/* Builds text files into the program. The Makefile must list them as the object's prerequisites. */
#pragma once

#define EMBEDDED_FILE(path) ".incbin \"" path "\"\n"

/* Declares `name`, a string of the files one after another. */
#define EMBED(name, files)                                                                         \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n" files ".byte 0\n.popsection");  \
    extern __attribute__((visibility("hidden"))) const char(name)[]
