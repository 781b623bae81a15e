// SPDX-License-Identifier: BSD-2-Clause
/* UTF-8, and the escaping of untrusted text. */
#include "base/text.h"

#include <stdint.h>
#include <stdio.h>

#include "base/memory.h"

#define ESCAPE_BYTES 4 /* \xNN */

/* Returns the length of the character at `bytes`, or 0 if there is no valid one. */
static size_t decode_utf8(const uint8_t *bytes, uint32_t *code)
{
    static const uint32_t min_code_of_length[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code > 0xf4)
        return 0;
    size_t length = 2;

    if (*code >= 0xf0)
        length = 4;
    else if (*code >= 0xe0)
        length = 3;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < min_code_of_length[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

char *put_utf8(char *out, uint32_t character)
{
    static const uint8_t lead_bytes[] = {0, 0xc0, 0xe0, 0xf0};
    int continuations = 3;

    if (character < 0x80) {
        *out++ = (char)character;
        return out;
    }
    if (character < 0x800)
        continuations = 1;
    else if (character < 0x10000)
        continuations = 2;
    *out++ = (char)(lead_bytes[continuations] | ((character >> (6 * continuations)) & 0x3f));
    while (continuations--)
        *out++ = (char)(0x80 | ((character >> (6 * continuations)) & 0x3f));
    return out;
}

static bool matches_nothing(uint32_t code)
{
    return false;
}

static bool is_control(uint32_t code)
{
    bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders_text;
}

static bool is_control_or_quoting(uint32_t code)
{
    return is_control(code) || code == '\'' || code == '\\';
}

/* Writes as \xNN each byte of invalid UTF-8, and of a character for which `is_unsafe` is true. */
static char *escape(const char *text, bool (*is_unsafe)(uint32_t code))
{
    char *escaped = allocate(strlen(text) + 1, ESCAPE_BYTES), *out = escaped;

    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint32_t code;
        size_t length = decode_utf8(at, &code);

        if (length && !is_unsafe(code)) {
            out = mempcpy(out, at, length);
            at += length;
        } else {
            out += snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", *at++);
        }
    }
    return escaped;
}

void text_append(char **text, const char *separator, const char *more)
{
    AUTO_FREE char *before = *text;

    *text = before ? format_string("%s%s%s", before, separator, more) : copy_string(more);
}

char *text_as_utf8(const char *text)
{
    return escape(text, matches_nothing);
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

char *text_abbreviate(const char *text, size_t size)
{
    AUTO_FREE char *valid = text_as_utf8(text);
    size_t length = strlen(valid), head_end = (size - strlen("...")) / 2;
    size_t tail_start = length - head_end;

    if (length <= size)
        return take(valid);
    while (continues_character(valid[head_end]))
        head_end--;
    while (continues_character(valid[tail_start]))
        tail_start++;
    return format_string("%.*s...%s", (int)head_end, valid, valid + tail_start);
}

char *text_for_terminal(const char *text)
{
    return escape(text, is_control);
}

char *text_for_shell(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@";

    if (*text && !text[strspn(text, plain)])
        return copy_string(text);
    AUTO_FREE char *escaped = escape(text, is_control_or_quoting);
    return format_string(strcmp(escaped, text) == 0 ? "'%s'" : "$'%s'", escaped);
}
