// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fuzzes Python's line tables. The input is the first line, the offset to look up, and the table.
 */
#include "symbols/python_lines.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor table = cursor_over(data, size);
    int32_t first_line, offset_bytes;

    cursor_copy(&table, sizeof(first_line), &first_line);
    cursor_copy(&table, sizeof(offset_bytes), &offset_bytes);
    for (unsigned minor = 9; minor <= 11; minor++) {
        int64_t line = python_line_at(minor, table, first_line, offset_bytes);
        int64_t max_lines_per_byte = minor < 11 ? 128 : INT64_C(1) << 35;

        REQUIRE(llabs(line - first_line) <= max_lines_per_byte * (int64_t)cursor_left(&table));
    }
    return 0;
}
