// SPDX-License-Identifier: BSD-2-Clause
/* Demangles and shortens the names of C++ functions and GPU kernels. */
#pragma once

/* Returns a new string: the demangled name, or a copy of a symbol that is not C++. */
char *demangle(const char *symbol);

/* Removes the return type, template arguments and parameters, in place: "a::B<>::run". */
void shorten_cxx_name(char *name);

/* Demangles and shortens the name of a GPU kernel. Returns a new string. */
char *short_kernel_name(const char *symbol);
