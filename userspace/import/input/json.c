// SPDX-License-Identifier: BSD-2-Clause
#include "import/input/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/text_form.h"

#define SPACE " \t\r\n"
#define SHORT_STRING_BYTES 32
#define EACH_BYTE UINT64_C(0x0101010101010101)
#define INT64_DIGITS 19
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

static int peek_past_window(struct source *source)
{
    while (source->at == source->end && source_refill(source))
        source->at += strspn(source->at, SPACE);
    return look(source);
}

static inline int peek(struct source *source)
{
    const char *at = source->at;

    while ((unsigned char)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    source->at = at;
    return *at ? (unsigned char)*at : peek_past_window(source);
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

/* `text` may be NULL, here and below. */
static void read_rest_of_string(struct source *source, struct json_text *text)
{
    const char *quote = NULL; /* kept, so that many escapes do not search for it again and again */

    for (uint64_t window_offset = source->window_offset; look(source) != EOF;) {
        if (!quote || quote < source->at || window_offset != source->window_offset)
            quote = memchr(source->at, '"', (size_t)(source->end - source->at)) ?: source->end;
        window_offset = source->window_offset;
        const char *stop = memchr(source->at, '\\', (size_t)(quote - source->at)) ?: quote;

        append(text, source->at, (size_t)(stop - source->at));
        source->at = stop + (stop < source->end);
        if (*stop == '"')
            return;
        if (*stop == '\\')
            read_escapes(source, text);
    }
    source_fail_as_cut(source, source_offset(source));
}

/* The top bit of the first byte that equals `c` is set, and of none before it. */
static inline uint64_t find_byte(uint64_t bytes, char c)
{
    bytes ^= EACH_BYTE * (uint8_t)c;
    return (bytes - EACH_BYTE) & ~bytes & EACH_BYTE << 7;
}

/* At the opening quote. Most strings are keys, so short and plain that a call would cost more. */
static inline void read_string(struct source *source, struct json_text *text)
{
    const char *start = source->at + 1;
    size_t length = 0;
    uint64_t bytes, stops = 0;

    for (; !stops && length < SHORT_STRING_BYTES; length += sizeof(bytes)) {
        memcpy(&bytes, start + length, sizeof(bytes));
        if (text)
            memcpy(text->bytes + length, &bytes, sizeof(bytes));
        stops = find_byte(bytes, '"') | find_byte(bytes, '\\') | find_byte(bytes, '\0');
    }
    if (stops)
        length -= sizeof(bytes) - (size_t)__builtin_ctzll(stops) / 8;
    if (text)
        text->length = length;
    source->at = start + length;
    if (*source->at == '"')
        source->at++;
    else
        read_rest_of_string(source, text);
}

static inline bool is_in_word(char c)
{
    return (c >= '-' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '+';
}

static inline void read_word(struct source *source, struct json_text *text)
{
    do {
        const char *stop = source->at;

        while (is_digit(*stop) || is_in_word(*stop))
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
    else if (!json_is(&word, "null"))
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

static void skip_nested(struct source *source, int c, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static inline __attribute__((always_inline)) void read_value(struct source *source,
                                                             struct json_text *text, int depth)
{
    int c = peek(source);

    if (c == '{' || c == '[') {
        skip_nested(source, c, depth);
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

/* NOLINTNEXTLINE(misc-no-recursion) */
static void skip_nested(struct source *source, int c, int depth)
{
    if (depth == JSON_MAX_DEPTH) {
        source_fail(source, source_offset(source),
                    "values nest more than %d deep, as in no profiler's trace", JSON_MAX_DEPTH);
        return;
    }
    source->at++;
    while (c == '{' ? json_member(source, NULL) : !steps_out(source, peek(source), ']'))
        read_value(source, NULL, depth + 1);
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

static bool parse_number(const char *text, int decimals, int64_t *number)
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

bool json_number(struct source *source, int decimals, struct json_text *text, int64_t *number)
{
    peek(source);
    const char *at = source->at;
    uint64_t value = 0;
    int scale = decimals;

    /* The usual form needs no second pass. */
    for (; is_digit(*at); at++)
        value = value * 10 + (uint64_t)(*at - '0');
    bool is_usual = at > source->at && at - source->at + decimals <= INT64_DIGITS;
    if (*at == '.')
        for (at++; scale && is_digit(*at); scale--)
            value = value * 10 + (uint64_t)(*at++ - '0');
    for (; scale; scale--)
        value *= 10;
    if (!is_usual || value > INT64_MAX || at == source->end || is_in_word(*at)) {
        json_scalar(source, text);
        return parse_number(text->bytes, decimals, number);
    }
    source->at = at;
    end_value(source);
    *number = (int64_t)value;
    return true;
}
