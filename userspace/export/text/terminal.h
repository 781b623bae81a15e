// SPDX-License-Identifier: BSD-2-Clause
/* Text for a person to read, on a terminal or in a log. */
#pragma once

#include <stdio.h>

#include "base/memory.h"

#define WIDEST_COLUMNS 80

/* Prints exactly one line. Control characters in the arguments are escaped. */
PRINTF_LIKE(2, 3) void print_line(FILE *out, const char *format, ...);

/*
 * Prints escaped text, wrapped at spaces to fit 80 columns, or a terminal of 60 to 79. `lead`
 * begins the first line, and later lines are indented by its width. A word too long for a line is
 * not broken.
 *
 * A memory stream is for the HTML page, which does its own wrapping. Such a stream gets one line,
 * with a tab after `lead`.
 */
PRINTF_LIKE(3, 4) void print_wrapped(FILE *out, const char *lead, const char *format, ...);

/* Wraps on a terminal. Elsewhere prints one line, so that a log can be searched for the text. */
PRINTF_LIKE(2, 3) void print_sentence(FILE *out, const char *format, ...);

/* Returns the width of the text on a terminal. */
size_t text_columns(const char *text);

/*
 * Returns a new string: a bar `cells` wide, filled to `fraction`. Uses block characters if `out` is
 * a UTF-8 terminal, and ASCII otherwise.
 */
char *draw_bar(FILE *out, double fraction, int cells);
