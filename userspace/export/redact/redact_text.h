// SPDX-License-Identifier: BSD-2-Clause
/*
 * Redacts text that has no fixed form. Nothing tells a private word from another, so only words
 * that are known to be public are kept: those of stallplane's own messages, and a few more.
 */
#pragma once

#include "export/redact/pseudonyms.h"

/* One of our messages, with names in it. Numbers are kept. */
void put_message(struct pseudonyms *pseudonyms, const char *message, FILE *out);

/* The name of a user's range. `step_range` is the one that marks steps, or NULL. */
void put_range_name(struct pseudonyms *pseudonyms, const char *name, const char *step_range,
                    FILE *out);

/* A framework's operator is a name in code, and is kept unless it carries a path or a value. */
void put_operator_name(struct pseudonyms *pseudonyms, const char *name, FILE *out);

/* A Python frame as another profiler names it: "FILE(LINE): FUNCTION" or "$FILE:LINE FUNCTION". */
void put_imported_frame(struct pseudonyms *pseudonyms, const char *name, FILE *out);
