// SPDX-License-Identifier: BSD-2-Clause
/* One decoder for each format of CPython's line table. */
#include "symbols/python_lines.h"

#define NO_LINE (-128)
#define ENTRY_START 0x80
#define FORM_ONE_LINE 10 /* forms 10, 11 and 12 advance by 0, 1 and 2 lines */
#define FORM_NO_COLUMNS 13
#define FORM_LONG 14

static uint8_t next_byte(struct cursor *table)
{
    uint8_t byte;

    cursor_copy(table, 1, &byte);
    return byte;
}

/* co_lnotab: each pair of bytes advances the offset, and then the line. */
static int64_t line_in_3_9(struct cursor table, int64_t line, int64_t offset_bytes)
{
    for (int64_t start = 0; cursor_left(&table) >= 2;) {
        start += next_byte(&table);
        if (start > offset_bytes)
            break;
        line += (int8_t)next_byte(&table);
    }
    return line;
}

/* co_linetable: each pair of bytes is the length of a range of code, and its change of line. */
static int64_t line_in_3_10(struct cursor table, int64_t line, int64_t offset_bytes)
{
    for (int64_t end = 0; end <= offset_bytes && cursor_left(&table) >= 2;) {
        end += next_byte(&table);
        int8_t change = (int8_t)next_byte(&table);

        if (change != NO_LINE)
            line += change;
    }
    return line;
}

/* Each byte has six bits of the value, and 0x40 if more follow. The lowest bit is the sign. */
static int64_t signed_varint(struct cursor *table)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;

    for (unsigned shift = 0; (byte & 0x40) && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Each entry has one byte for its form and length, followed by data that depends on the form. */
static int64_t line_since_3_11(struct cursor table, int64_t line, int64_t offset_bytes)
{
    for (int64_t end = 0; end <= offset_bytes && cursor_left(&table);) {
        uint8_t first = next_byte(&table), form = first >> 3 & 0xf;

        if (!(first & ENTRY_START))
            continue; /* a byte of the previous entry's data */
        end += INT64_C(2) * ((first & 7) + 1);
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += signed_varint(&table);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
    }
    return line;
}

int64_t python_line_at(unsigned minor, struct cursor table, int32_t first_line,
                       int64_t offset_bytes)
{
    if (minor >= 11)
        return line_since_3_11(table, first_line, offset_bytes);
    if (minor == 10)
        return line_in_3_10(table, first_line, offset_bytes);
    return line_in_3_9(table, first_line, offset_bytes);
}
