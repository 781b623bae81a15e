// SPDX-License-Identifier: BSD-2-Clause
/*
 * python-lines MINOR: decodes line tables, for a real Python to check. Its input is, for each,
 * three 32-bit numbers (the first line, and the sizes of the code and the table) and then the
 * table.
 */
#include "symbols/python_lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static uint8_t table[1 << 20];
    uint32_t header[3];

    while (argc == 2 && fread(header, sizeof(header), 1, stdin) == 1) {
        if (header[2] > sizeof(table) || fread(table, 1, header[2], stdin) != header[2])
            return 1;
        for (int64_t offset = 0; offset < header[1]; offset += 2)
            printf("%" PRId64 " ",
                   python_line_at((unsigned)strtoul(argv[1], NULL, 10),
                                  cursor_over(table, header[2]), (int32_t)header[0], offset));
        putchar('\n');
    }
    return argc != 2;
}
