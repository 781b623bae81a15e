// SPDX-License-Identifier: BSD-2-Clause
/*
 * A pull parser for JSON, which uses constant memory.
 *
 * A JSON library would not do. Kineto, PyTorch's profiler, prints its JSON by hand, with bare nan,
 * inf and N/A, trailing commas, stray backslashes, control characters and bytes that are not UTF-8.
 * Also, most of a trace is skipped, which this parser does with no callback and no copy.
 *
 * An error is stored in the input file, and ends every loop over members or elements.
 */
#pragma once

#include <stddef.h>

#include "formats/capture.h"
#include "import/input/input_file.h"

#define JSON_MAX_DEPTH 100

/* A string, unescaped and truncated to fit; or a number or a bare word, as it was written. */
struct json_text {
    size_t length;
    char bytes[CAPTURE_MAX_STRING_BYTES + 1];
};

/* Whether the file looks like JSON. If so, skips any byte-order mark and leading space. */
bool json_detect(struct input_file *input);

/* Returns the first character of the next value, or EOF. */
int json_peek(struct input_file *input);

/* Enters the next value if it begins with `bracket`. Otherwise skips it and returns false. */
bool json_enter(struct input_file *input, char bracket);

/*
 * Both return false at the end of the object or array, and consume its closing bracket. When they
 * return true, the caller must read or skip one value.
 */
bool json_next_member(struct input_file *input, struct json_text *key);
bool json_next_element(struct input_file *input);

/*
 * Reads a value as text. The text is empty for null. An object or array is skipped, and also gives
 * empty text.
 */
void json_scalar(struct input_file *input, struct json_text *text);
void json_skip(struct input_file *input);

/* Fails if anything but space is left. */
void json_finish(struct input_file *input);

/*
 * Reads a number, quoted or not, multiplies it by 10^`decimals` and rounds it, all without floating
 * point. Returns false if the value is not a number or is too large; `text` then holds the value.
 */
bool json_number(struct input_file *input, int decimals, struct json_text *text, int64_t *number);

#define json_is(text, literal)                                                                     \
    ((text)->length == sizeof(literal) - 1 && !memcmp((text)->bytes, literal, sizeof(literal) - 1))
