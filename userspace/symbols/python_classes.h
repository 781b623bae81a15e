// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds a method's class in Python 3.9 and 3.10, whose code objects do not name it. This reads only
 * type objects, never an instance. `fd` is the process's /proc/PID/mem.
 */
#pragma once

#include "symbols/python_build.h"

/* The address of the name of a code object's first parameter, or 0. */
uint64_t python_first_parameter(int fd, uint64_t code);

/*
 * Returns the name of the class that defines the frame's function, searching
 * `frame->self_type` and its bases. The result is a new string, or NULL.
 */
char *python_defining_class(const struct python_build *build, int fd,
                            const struct python_frame *frame);
