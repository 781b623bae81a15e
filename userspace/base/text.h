// SPDX-License-Identifier: BSD-2-Clause
/* Names from a traced job are arbitrary bytes. These make them safe for each kind of output. */
#pragma once

#include <stdbool.h>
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

/* The list has a space on both sides of each word. NULL is in no list. */
static inline bool is_listed(const char *list, const char *word)
{
    size_t length = word ? strlen(word) : 0;

    for (const char *at = list + 1; length && (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* Lengthens an owned string. One that is NULL gets no separator. */
void text_append(char **text, const char *separator, const char *more);

/* Each returns a new string. */

/* Valid UTF-8: a byte that is not part of a character becomes \xNN. */
char *text_as_utf8(const char *text);

/* The same, with "..." for as much of its middle as keeps it within `size` bytes. */
char *text_abridged(const char *text, size_t size);

/* Valid UTF-8, with \xNN also for control characters, which a terminal would obey. */
char *text_for_terminal(const char *text);

/* One word of a shell command, quoted only if it must be, and fit for a terminal. */
char *text_for_shell(const char *text);
