// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds a method's class in Python 3.9 and 3.10, whose code objects do not name it. It reads type
 * objects and compares addresses, and never reads an instance. `fd` is the process's memory.
 */
#pragma once

#include "symbols/python_build.h"

/* The address of the name of a code object's first parameter, or 0. */
uint64_t python_first_parameter(int fd, uint64_t code);

/* Which of the bases of the frame's self_type defines its function. A new string, or NULL. */
char *python_defining_class(const struct python_build *build, int fd,
                            const struct python_frame *frame);
