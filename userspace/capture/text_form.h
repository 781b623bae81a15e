// SPDX-License-Identifier: BSD-2-Clause
/* The text form of a capture, for tests and people. Each line is `TIME KIND field=value ...`. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "formats/records.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Writes the binary form of `text` to `fd`. An error gives the line number. */
MUST_CHECK struct error *text_form_compile(FILE *text, int fd);

void text_form_print_header(FILE *out);
void text_form_print(FILE *out, const struct record *record);
