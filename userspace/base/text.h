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

/* Each returns a new string. */

/* Valid UTF-8: a byte that is not part of a character becomes \xNN. */
char *text_as_utf8(const char *text);

/* The same, and so do control characters, which a terminal would obey. */
char *text_for_terminal(const char *text);

/* One word of a shell command, quoted only if it must be, and fit for a terminal. */
char *text_for_shell(const char *text);
