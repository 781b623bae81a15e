// SPDX-License-Identifier: BSD-2-Clause
#pragma once

/* The C++ name of a symbol, or a copy of what is not one. */
char *demangle(const char *symbol);

/* Takes from a demangled name the lists that make it long: "a::B<>::run". */
void shorten_name(char *name);

/* Both of those, as far as they apply. Returns a new string. */
char *short_kernel_name(const char *symbol);
