// SPDX-License-Identifier: BSD-2-Clause
/*
 * A JSON reader from which the caller pulls the values that it wants, in constant memory.
 *
 * It is not a packaged one because Kineto prints its JSON by hand, with bare nan, inf and N/A,
 * trailing commas, stray backslashes, control characters and bytes that are not UTF-8; and because
 * most of a trace is skipped, which here needs no callback and no copy.
 *
 * A failure is kept in the source, after which every loop over members or elements ends.
 */
#pragma once

#include <stddef.h>

#include "formats/capture.h"
#include "import/input/source.h"

#define JSON_MAX_DEPTH 100

/* The first bytes of a string, unescaped; or a number or a word, as it was written. */
struct json_text {
    size_t length;
    char bytes[CAPTURE_MAX_STRING_BYTES + 1];
};

/* Whether the source, less any byte-order mark, begins as JSON. If so, skips that mark. */
bool json_detect(struct source *source);

/* The first character of the next value, or EOF. */
int json_peek(struct source *source);

/* Steps into the next value if it begins with `bracket`; else skips it. */
bool json_enter(struct source *source, char bracket);

/* Each is false once it has stepped out. Otherwise the caller must read or skip one value. */
bool json_member(struct source *source, struct json_text *key);
bool json_element(struct source *source);

/* null reads as empty, and so does an object or an array, which is skipped. */
void json_scalar(struct source *source, struct json_text *text);
void json_skip(struct source *source);

/* Fails if anything but space is left. */
void json_finish(struct source *source);

/*
 * Reads a number, in quotes or not, times 10^`decimals`: rounded, and with no floating point. False
 * if it is none, or too large, and then `text` has what was there.
 */
bool json_number(struct source *source, int decimals, struct json_text *text, int64_t *number);

#define json_is(text, literal)                                                                     \
    ((text)->length == sizeof(literal) - 1 && !memcmp((text)->bytes, literal, sizeof(literal) - 1))
