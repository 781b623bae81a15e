// SPDX-License-Identifier: BSD-2-Clause
#pragma once

/* The C++ name of a symbol, or a copy of what is not one. */
char *demangle(const char *symbol);
