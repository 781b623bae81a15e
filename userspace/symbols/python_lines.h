// SPDX-License-Identifier: BSD-2-Clause
/* Decodes CPython's line tables, which have different formats in 3.9, 3.10, and 3.11 onwards. */
#pragma once

#include "base/cursor.h"

/*
 * Returns the line of the instruction at `offset_bytes`. If the instruction has no line, or the
 * table is damaged, returns the last line that was decoded.
 */
int64_t python_line_at(unsigned minor, struct cursor table, int32_t first_line,
                       int64_t offset_bytes);
