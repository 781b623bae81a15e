// SPDX-License-Identifier: BSD-2-Clause
#include "import/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/text_form.h"

#define SPACE " \t\r\n"
#define MAX_EXPONENT 1000
#define REPLACEMENT_CHARACTER 0xfffd

static inline bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

/* The next byte, or EOF. */
static inline int look(struct source *source)
{
    return source->at < source->end || source_refill(source) ? (unsigned char)*source->at : EOF;
}

static inline int peek(struct source *source)
{
    do {
        const char *at = source->at;

        while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
            at++;
        source->at = at;
        if (at < source->end)
            return (unsigned char)*at;
    } while (source_refill(source));
    return EOF;
}

int json_peek(struct source *source)
{
    return peek(source);
}

bool json_detect(struct source *source)
{
    const char *at = source->at;

    at += starts_with(at, UTF8_BYTE_ORDER_MARK) ? strlen(UTF8_BYTE_ORDER_MARK) : 0;
    at += strspn(at, SPACE);
    /* An XSpace begins with a line feed and a length, which may be any character. */
    const char *second = *at ? at + 1 + strspn(at + 1, SPACE) : at;
    if ((*at != '{' && *at != '[') || (second < source->end && *second >= 0 && *second < ' '))
        return false;
    source->at = at;
    return true;
}

static void fail_expecting(struct source *source, const char *expected)
{
    if (look(source) == EOF)
        source_fail_as_cut(source, source_offset(source));
    else
        source_fail(source, source_offset(source),
                    "this is not valid JSON: expected %s (export the trace again)", expected);
}

static inline void append(struct json_text *text, const char *bytes, size_t size)
{
    if (!text)
        return;
    size = min_u64(size, sizeof(text->bytes) - 1 - text->length);
    memcpy(text->bytes + text->length, bytes, size);
    text->length += size;
}

static void append_character(struct json_text *text, uint32_t code)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    char bytes[4];

    if (!code || (code >= 0xd800 && code < 0xe000))
        code = REPLACEMENT_CHARACTER;
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(leads[size] | code);
    append(text, bytes, size);
}

/* After \u. What is no code, as in C:\users, is kept as it was written, and gives -1. */
static int32_t read_code(struct source *source, struct json_text *text)
{
    char written[] = "\\uXXXX";
    size_t length = 2;

    for (int c;
         length < strlen(written) && (c = look(source)) > 0 && strchr("0123456789abcdefABCDEF", c);)
        written[length++] = *source->at++;
    if (length == strlen(written))
        return (int32_t)strtol(written + 2, NULL, 16);
    append(text, written, length);
    return -1;
}

/* After a backslash. Reads the escapes that follow it too, since two may make one character. */
static void read_escapes(struct source *source, struct json_text *text)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int32_t high = 0;

    for (int c; (c = look(source)) != EOF; source->at++) {
        const char *letter = c ? strchr(letters, c) : NULL;

        source->at += letter || c == 'u';
        int32_t code = c == 'u' ? read_code(source, text)
                       : letter ? meanings[letter - letters]
                                : '\\';
        if (high && code >= 0xdc00 && code < 0xe000)
            code = 0x10000 + ((high - 0xd800) << 10) + (code - 0xdc00);
        else if (high)
            append_character(text, REPLACEMENT_CHARACTER);
        high = code >= 0xd800 && code < 0xdc00 ? code : 0;
        if (!high && code >= 0)
            append_character(text, (uint32_t)code);
        if (look(source) != '\\')
            break;
    }
    if (high)
        append_character(text, REPLACEMENT_CHARACTER);
}

/* At the opening quote. `text` may be NULL, here and below. */
static inline void read_string(struct source *source, struct json_text *text)
{
    source->at++;
    for (;;) {
        const char *stop = source->at + strcspn(source->at, "\"\\");

        append(text, source->at, (size_t)(stop - source->at));
        source->at = stop + (stop < source->end);
        if (*stop == '"')
            return;
        if (*stop == '\\') {
            read_escapes(source, text);
        } else if (stop < source->end) {
            append_character(text, 0);
        } else if (!source_refill(source)) {
            source_fail_as_cut(source, source_offset(source));
            return;
        }
    }
}

static inline bool is_in_word(char c)
{
    return (c >= '-' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '+';
}

static inline void read_word(struct source *source, struct json_text *text)
{
    do {
        const char *stop = source->at;

        while (is_in_word(*stop))
            stop++;
        append(text, source->at, (size_t)(stop - source->at));
        source->at = stop;
    } while (source->at == source->end && source_refill(source));
}

static void read_named_value(struct source *source, struct json_text *text)
{
    uint64_t offset = source_offset(source);
    struct json_text word;

    word.length = 0;
    read_word(source, &word);
    word.bytes[word.length] = '\0';
    if (look(source) == EOF)
        source_fail_as_cut(source, source_offset(source));
    else if (!is_listed(" true false null NaN nan Infinity inf N/A ", word.bytes))
        source_fail(source, offset,
                    "this is not valid JSON: expected a value (export the trace again)");
    append(text, word.bytes, word.length);
}

/* Follows every value. A comma is consumed here, and so one may come before the closing bracket. */
static inline void end_value(struct source *source)
{
    int c = peek(source);

    if (c == ',')
        source->at++;
    else if (c != '}' && c != ']' && c != EOF)
        fail_expecting(source, "a comma or a closing bracket");
}

static inline bool steps_out(struct source *source, int c, char bracket)
{
    if (c == EOF) {
        fail_expecting(source, "more");
    } else if (c == bracket) {
        source->at++;
        end_value(source);
    }
    return c == EOF || c == bracket;
}

bool json_element(struct source *source)
{
    return !steps_out(source, peek(source), ']');
}

bool json_member(struct source *source, struct json_text *key)
{
    int c = peek(source);

    if (steps_out(source, c, '}'))
        return false;
    if (c != '"') {
        fail_expecting(source, "a key");
        return false;
    }
    if (key)
        key->length = 0;
    read_string(source, key);
    if (key)
        key->bytes[key->length] = '\0';
    if (peek(source) != ':') {
        fail_expecting(source, "a colon");
        return false;
    }
    source->at++;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static void read_value(struct source *source, struct json_text *text, int depth)
{
    int c = peek(source);

    if (c == '{' || c == '[') {
        if (depth == JSON_MAX_DEPTH) {
            source_fail(source, source_offset(source),
                        "values nest more than %d deep, as in no profiler's trace", JSON_MAX_DEPTH);
            return;
        }
        source->at++;
        while (c == '{' ? json_member(source, NULL) : json_element(source))
            read_value(source, NULL, depth + 1);
        return;
    }
    if (c == '"')
        read_string(source, text);
    else if (is_digit(c) || c == '-')
        read_word(source, text);
    else
        read_named_value(source, text);
    end_value(source);
}

void json_scalar(struct source *source, struct json_text *text)
{
    text->length = 0;
    read_value(source, text, 0);
    text->bytes[text->length] = '\0';
}

void json_skip(struct source *source)
{
    read_value(source, NULL, 0);
}

bool json_enter(struct source *source, char bracket)
{
    if (peek(source) != bracket) {
        json_skip(source);
        return false;
    }
    source->at++;
    return true;
}

void json_finish(struct source *source)
{
    if (peek(source) != EOF)
        fail_expecting(source, "the end of the file");
}

bool json_number(const char *text, int decimals, int64_t *number)
{
    const char *digits = text + (*text == '-'), *at = digits;
    uint64_t value = 0;

    while (is_digit(*at))
        at++;
    long wanted = at - digits + decimals; /* how many digits the result has */
    if (at == digits)
        return false;
    if (*at == '.')
        for (at++; is_digit(*at);)
            at++;
    const char *end = at;
    if (*at == 'e' || *at == 'E') {
        long exponent = strtol(at + 1, (char **)&at, 10);

        if (at == end + 1 || exponent > MAX_EXPONENT || exponent < -MAX_EXPONENT)
            return false;
        wanted += exponent;
    }
    if (*at)
        return false;

    for (at = digits; wanted > 0; wanted--) {
        at += *at == '.';
        if (value > INT64_MAX / 10)
            return false;
        value = value * 10 + (at < end ? (uint64_t)(*at++ - '0') : 0);
    }
    at += *at == '.';
    value += !wanted && at < end && *at >= '5';
    if (value > INT64_MAX)
        return false;
    *number = *text == '-' ? -(int64_t)value : (int64_t)value;
    return true;
}
