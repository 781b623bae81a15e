// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lets a small dynamic program start on glibc 2.28. The C runtime's start-up code asks for the
 * version of __libc_start_main that came with glibc 2.34, and the linker redirects it here. An
 * older glibc then runs none of the program's own constructors, so the program must have none.
 */
#include "agent/ring/old_glibc.h"

typedef int start_function(void *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

start_function first_start_main, __wrap___libc_start_main;

__asm__(".symver first_start_main, __libc_start_main@" FIRST_GLIBC);

int __wrap___libc_start_main(void *main, int argc, char **argv, void *init, void *fini,
                             void *loader_fini, void *stack_end)
{
    return first_start_main(main, argc, argv, init, fini, loader_fini, stack_end);
}
