// SPDX-License-Identifier: BSD-2-Clause
/*
 * Redacts free-form text. Private words cannot be recognised, so only words known to be public are
 * kept: the words of stallplane's own messages, and common training terms.
 */
#pragma once

#include "export/redact/pseudonyms.h"

/* Writes one of stallplane's messages, which may contain private names. Numbers are kept. */
void put_message(struct pseudonyms *pseudonyms, const char *message, FILE *out);

/*
 * Writes the name of a user's range. `step_range` is the name of the range that marks steps, or
 * NULL.
 */
void put_range_name(struct pseudonyms *pseudonyms, const char *name, const char *step_range,
                    FILE *out);

/* Writes the name of a framework's operator, which is kept unless it holds a path or a value. */
void put_operator_name(struct pseudonyms *pseudonyms, const char *name, FILE *out);

/* Writes another profiler's Python frame: "FILE(LINE): FUNCTION" or "$FILE:LINE FUNCTION". */
void put_imported_frame(struct pseudonyms *pseudonyms, const char *name, FILE *out);
