// SPDX-License-Identifier: BSD-2-Clause
/* Text for a person to read, on a terminal or in a log. */
#pragma once

#include <stdio.h>

#include "base/memory.h"

#define WIDEST_COLUMNS 80

/* Exactly one line, whatever the arguments hold: control characters are shown, not obeyed. */
PRINTF_LIKE(2, 3) void print_line(FILE *out, const char *format, ...);

/*
 * The same, but broken at spaces to fit 80 columns, or a narrower terminal. `lead` begins the first
 * line, and the others are indented as far. A word too long for a line is left whole.
 *
 * A stream in memory is for a page, which wraps for itself. It gets one line, with a tab after
 * `lead`.
 */
PRINTF_LIKE(3, 4) void print_wrapped(FILE *out, const char *lead, const char *format, ...);

/* Wrapped on a terminal, and one line in a log, where it may be searched for. */
PRINTF_LIKE(2, 3) void print_sentence(FILE *out, const char *format, ...);

/* How wide the text is on a terminal. */
size_t text_columns(const char *text);

/* A bar `cells` wide, filled to `fraction`: block characters on a UTF-8 terminal, else ASCII. */
char *draw_bar(FILE *out, double fraction, int cells);
