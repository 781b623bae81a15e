// SPDX-License-Identifier: BSD-2-Clause
/* String helpers, and the escaping of untrusted names for each kind of output. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/*
 * Whether `word` is in `list`, a string like " read write " with a space on both sides of each
 * word. A NULL `word` is in no list.
 */
static inline bool is_listed(const char *list, const char *word)
{
    size_t length = word ? strlen(word) : 0;

    for (const char *at = list + 1; length && (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

#define UTF8_MAX_BYTES 4

/* Encodes one character. Returns the position after it. */
char *put_utf8(char *out, uint32_t character);

/*
 * Appends `separator` and `more` to an allocated string. If `*text` is NULL, omits the separator.
 */
void text_append(char **text, const char *separator, const char *more);

/* Each of the following returns a new string. */

/* Makes valid UTF-8: a byte that is not part of a character becomes \xNN. */
char *text_as_utf8(const char *text);

/* Makes valid UTF-8 of at most `size` bytes, by replacing the middle with "..." if necessary. */
char *text_abbreviate(const char *text, size_t size);

/* Makes valid UTF-8, and also escapes the control characters that a terminal would obey. */
char *text_for_terminal(const char *text);

/* Makes one word of a shell command that is safe to print. Quotes it only if necessary. */
char *text_for_shell(const char *text);
