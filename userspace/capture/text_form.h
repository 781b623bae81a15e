// SPDX-License-Identifier: BSD-2-Clause
/* The text form of a capture, for tests and for people: `TIME KIND field=value ...` a line. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "formats/records.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Writes the binary form of `text` to `fd`. Errors give the line. */
MUST_CHECK struct error *text_form_compile(FILE *text, int fd);

void text_form_print_header(FILE *out);
void text_form_print(FILE *out, const struct record *record);
