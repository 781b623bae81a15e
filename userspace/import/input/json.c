// SPDX-License-Identifier: BSD-2-Clause
/* A tolerant JSON pull parser. It relies on the NUL that ends each window of the input. */
#include "import/input/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/text_form.h"

#define SPACE " \t\r\n"
#define SHORT_STRING_BYTES 32
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)
#define INT64_DIGITS 19
#define MAX_EXPONENT 1000
#define REPLACEMENT_CHARACTER 0xfffd

static inline bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

/* Returns the next byte without consuming it, or EOF. */
static inline int current_byte(struct input_file *input)
{
    return input->at < input->end || input_file_refill(input) ? (unsigned char)*input->at : EOF;
}

static int peek_token_after_refill(struct input_file *input)
{
    while (input->at == input->end && input_file_refill(input))
        input->at += strspn(input->at, SPACE);
    return current_byte(input);
}

/* Skips white space, and returns the next byte without consuming it, or EOF. */
static inline int peek_token(struct input_file *input)
{
    const char *at = input->at;

    while ((unsigned char)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    input->at = at;
    return *at ? (unsigned char)*at : peek_token_after_refill(input);
}

int json_peek(struct input_file *input)
{
    return peek_token(input);
}

bool json_detect(struct input_file *input)
{
    const char *at = input->at;

    if (starts_with(at, UTF8_BYTE_ORDER_MARK))
        at += strlen(UTF8_BYTE_ORDER_MARK);
    at += strspn(at, SPACE);
    /*
     * An XSpace begins with a line feed and a length, and that length may look like a bracket. So
     * also check that no control character follows the bracket.
     */
    const char *second = *at ? at + 1 + strspn(at + 1, SPACE) : at;
    bool has_bracket = *at == '{' || *at == '[';
    bool has_control_character = second < input->end && *second >= 0 && *second < ' ';

    if (!has_bracket || has_control_character)
        return false;
    input->at = at;
    return true;
}

static void fail_expecting(struct input_file *input, const char *expected)
{
    if (current_byte(input) == EOF)
        input_file_fail_truncated(input, input_file_offset(input));
    else
        input_file_fail(input, input_file_offset(input),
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
    char bytes[UTF8_MAX_BYTES];

    if (!code || (code >= 0xd800 && code < 0xe000))
        code = REPLACEMENT_CHARACTER;
    append(text, bytes, (size_t)(put_utf8(bytes, code) - bytes));
}

/*
 * Reads the four hexadecimal digits after \u. If they are missing, as in C:\users, appends the text
 * unchanged and returns -1.
 */
static int32_t read_unicode_escape(struct input_file *input, struct json_text *text)
{
    char written[] = "\\uXXXX";
    size_t length = 2;

    for (int c; length < strlen(written) && (c = current_byte(input)) > 0 &&
                strchr("0123456789abcdefABCDEF", c);)
        written[length++] = *input->at++;
    if (length == strlen(written))
        return (int32_t)strtol(written + 2, NULL, 16);
    append(text, written, length);
    return -1;
}

/* Reads the escape after a backslash, and any that follow it: a surrogate pair is two escapes. */
static void read_escapes(struct input_file *input, struct json_text *text)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int32_t high_surrogate = 0;

    for (int c; (c = current_byte(input)) != EOF; input->at++) {
        const char *letter = c ? strchr(letters, c) : NULL;
        int32_t code = '\\'; /* keep a stray backslash */

        if (c == 'u') {
            input->at++;
            code = read_unicode_escape(input, text);
        } else if (letter) {
            input->at++;
            code = (unsigned char)meanings[letter - letters];
        }
        if (high_surrogate && code >= 0xdc00 && code < 0xe000)
            code = 0x10000 + ((high_surrogate - 0xd800) << 10) + (code - 0xdc00);
        else if (high_surrogate)
            append_character(text, REPLACEMENT_CHARACTER);
        high_surrogate = code >= 0xd800 && code < 0xdc00 ? code : 0;
        if (!high_surrogate && code >= 0)
            append_character(text, (uint32_t)code);
        if (current_byte(input) != '\\')
            break;
    }
    if (high_surrogate)
        append_character(text, REPLACEMENT_CHARACTER);
}

/* In this function and the other read_ functions, a NULL `text` discards the value. */
static void read_rest_of_string(struct input_file *input, struct json_text *text)
{
    const char *quote = NULL; /* the next quote; kept to avoid a search after every escape */

    for (uint64_t window_offset = input->window_offset; current_byte(input) != EOF;) {
        if (!quote || quote < input->at || window_offset != input->window_offset)
            quote = memchr(input->at, '"', (size_t)(input->end - input->at)) ?: input->end;
        window_offset = input->window_offset;
        const char *stop = memchr(input->at, '\\', (size_t)(quote - input->at)) ?: quote;

        append(text, input->at, (size_t)(stop - input->at));
        input->at = stop < input->end ? stop + 1 : stop;
        if (*stop == '"')
            return;
        if (*stop == '\\')
            read_escapes(input, text);
    }
    input_file_fail_truncated(input, input_file_offset(input));
}

/* Returns 0 if no byte equals `c`. Otherwise the lowest set bit is in the first byte that does. */
static inline uint64_t find_byte(uint64_t bytes, char c)
{
    bytes ^= ONE_IN_EACH_BYTE * (uint8_t)c;
    return (bytes - ONE_IN_EACH_BYTE) & ~bytes & (ONE_IN_EACH_BYTE << 7);
}

/*
 * Reads a string, from its opening quote. Most strings are short keys with no escapes, so the first
 * bytes are scanned inline, eight at a time.
 */
static inline void read_string(struct input_file *input, struct json_text *text)
{
    const char *start = input->at + 1;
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
    input->at = start + length;
    if (*input->at == '"')
        input->at++;
    else
        read_rest_of_string(input, text);
}

/* A word is a value with no quotes: a number, or a literal such as true or N/A. */
static inline bool is_word_character(char c)
{
    return (c >= '-' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '+';
}

static inline void read_word(struct input_file *input, struct json_text *text)
{
    do {
        const char *stop = input->at;

        while (is_digit(*stop) || is_word_character(*stop))
            stop++;
        append(text, input->at, (size_t)(stop - input->at));
        input->at = stop;
    } while (input->at == input->end && input_file_refill(input));
}

static void read_literal(struct input_file *input, struct json_text *text)
{
    uint64_t offset = input_file_offset(input);
    struct json_text word;

    word.length = 0;
    read_word(input, &word);
    word.bytes[word.length] = '\0';
    if (current_byte(input) == EOF)
        input_file_fail_truncated(input, input_file_offset(input));
    else if (!is_listed(" true false null NaN nan Infinity inf N/A ", word.bytes))
        input_file_fail(input, offset,
                        "this is not valid JSON: expected a value (export the trace again)");
    else if (!json_is(&word, "null"))
        append(text, word.bytes, word.length);
}

/* Called after every value. It consumes the comma, so a trailing comma is accepted. */
static inline void end_value(struct input_file *input)
{
    int c = peek_token(input);

    if (c == ',')
        input->at++;
    else if (c != '}' && c != ']' && c != EOF)
        fail_expecting(input, "a comma or a closing bracket");
}

/* Returns true if `c` ends the object or array, or the file. Consumes the closing bracket. */
static inline bool try_close(struct input_file *input, int c, char bracket)
{
    if (c == EOF) {
        input_file_fail_truncated(input, input_file_offset(input));
    } else if (c == bracket) {
        input->at++;
        end_value(input);
    }
    return c == EOF || c == bracket;
}

bool json_next_element(struct input_file *input)
{
    return !try_close(input, peek_token(input), ']');
}

bool json_next_member(struct input_file *input, struct json_text *key)
{
    int c = peek_token(input);

    if (try_close(input, c, '}'))
        return false;
    if (c != '"') {
        fail_expecting(input, "a key");
        return false;
    }
    read_string(input, key);
    if (key)
        key->bytes[key->length] = '\0';
    if (peek_token(input) != ':') {
        fail_expecting(input, "a colon");
        return false;
    }
    input->at++;
    return true;
}

static void skip_nested(struct input_file *input, int c, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static inline __attribute__((always_inline)) void read_value(struct input_file *input,
                                                             struct json_text *text, int depth)
{
    int c = peek_token(input);

    if (c == '{' || c == '[') {
        skip_nested(input, c, depth);
        return;
    }
    if (c == '"')
        read_string(input, text);
    else if (is_digit(c) || c == '-')
        read_word(input, text);
    else
        read_literal(input, text);
    end_value(input);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void skip_nested(struct input_file *input, int c, int depth)
{
    if (depth == JSON_MAX_DEPTH) {
        input_file_fail(input, input_file_offset(input),
                        "values nest more than %d deep, so this is not a profiler's trace",
                        JSON_MAX_DEPTH);
        return;
    }
    input->at++;
    while (c == '{' ? json_next_member(input, NULL) : !try_close(input, peek_token(input), ']'))
        read_value(input, NULL, depth + 1);
}

void json_scalar(struct input_file *input, struct json_text *text)
{
    text->length = 0;
    read_value(input, text, 0);
    text->bytes[text->length] = '\0';
}

void json_skip(struct input_file *input)
{
    read_value(input, NULL, 0);
}

bool json_enter(struct input_file *input, char bracket)
{
    if (peek_token(input) != bracket) {
        json_skip(input);
        return false;
    }
    input->at++;
    return true;
}

void json_finish(struct input_file *input)
{
    if (peek_token(input) != EOF)
        fail_expecting(input, "the end of the file");
}

static bool parse_number(const char *text, int decimals, int64_t *number)
{
    const char *digits = *text == '-' ? text + 1 : text, *at = digits;
    uint64_t value = 0;

    while (is_digit(*at))
        at++;
    long result_digits = at - digits + decimals;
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
        result_digits += exponent;
    }
    if (*at)
        return false;

    for (at = digits; result_digits > 0; result_digits--) {
        if (*at == '.')
            at++;
        if (value > INT64_MAX / 10)
            return false;
        value = value * 10 + (at < end ? (uint64_t)(*at++ - '0') : 0);
    }
    if (*at == '.')
        at++;
    if (!result_digits && at < end && *at >= '5') /* round half up */
        value++;
    if (value > INT64_MAX)
        return false;
    *number = *text == '-' ? -(int64_t)value : (int64_t)value;
    return true;
}

bool json_number(struct input_file *input, int decimals, struct json_text *text, int64_t *number)
{
    peek_token(input);
    const char *at = input->at;
    uint64_t value = 0;
    int scale = decimals;

    /* Parse a plain decimal in place. Anything else is copied out and goes to parse_number. */
    for (; is_digit(*at); at++)
        value = value * 10 + (uint64_t)(*at - '0');
    bool is_simple = at > input->at && at - input->at + decimals <= INT64_DIGITS;
    if (*at == '.')
        for (at++; scale && is_digit(*at); scale--)
            value = value * 10 + (uint64_t)(*at++ - '0');
    for (; scale; scale--)
        value *= 10;
    if (!is_simple || value > INT64_MAX || at == input->end || is_word_character(*at)) {
        json_scalar(input, text);
        return parse_number(text->bytes, decimals, number);
    }
    input->at = at;
    end_value(input);
    *number = (int64_t)value;
    return true;
}
