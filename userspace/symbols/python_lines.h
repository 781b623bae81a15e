// SPDX-License-Identifier: BSD-2-Clause
/* CPython's three formats of line table. */
#pragma once

#include "base/cursor.h"

/*
 * The line of the instruction at `offset_bytes`. One that has none, or a table that is damaged,
 * gives the last line reached.
 */
int64_t python_line_at(unsigned minor, struct cursor table, int32_t first_line,
                       int64_t offset_bytes);
