// SPDX-License-Identifier: BSD-2-Clause
/* Text for a person to read, on a terminal or in a log. */
#pragma once

#include <stdio.h>

#include "base/memory.h"

/* Exactly one line, whatever the arguments hold: control characters are shown, not obeyed. */
PRINTF_LIKE(2, 3) void print_line(FILE *out, const char *format, ...);

/* A bar `cells` wide, filled to `fraction`: block characters on a UTF-8 terminal, else ASCII. */
char *draw_bar(FILE *out, double fraction, int cells);
