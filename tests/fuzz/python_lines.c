// SPDX-License-Identifier: BSD-2-Clause
/* A line table from a traced interpreter, after the first line and the offset that is asked for. */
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
        int64_t most_per_byte = minor < 11 ? 128 : INT64_C(1) << 35;

        REQUIRE(llabs(line - first_line) <= most_per_byte * (int64_t)cursor_left(&table));
    }
    return 0;
}
