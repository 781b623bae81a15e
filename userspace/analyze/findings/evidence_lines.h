// SPDX-License-Identifier: BSD-2-Clause
/* The evidence for a finding or a hang: as text for a reader, and as fields for a program. */
#pragma once

#include "analyze/stacks/stacks.h"

#define EVIDENCE_MAX_CHARACTERS 1000

/* Lines of text, with a limit on their total length. An indented line continues the one above. */
struct evidence {
    VECTOR(char *) lines;
};

/* Adds a line, abbreviated if it is long. Drops the line if the total would exceed the limit. */
PRINTF_LIKE(2, 3) void evidence_add(struct evidence *evidence, const char *format, ...);
void evidence_add_frame(struct evidence *evidence, const char *prefix, const struct frame *frame);
void evidence_append(struct evidence *evidence, const struct evidence *more);
void evidence_deinit(struct evidence *evidence);

/* Where a problem is. The struct owns its strings, which are NULL if unknown. */
struct where {
    VECTOR(uint32_t) pids;
    char *thread;
    char *resource;
    char *function;
    char *file;
    uint32_t line;
};

/* Sets the function, file and line, unless they are already set. */
void where_set_frame(struct where *where, const struct frame *frame);
void where_add_pid(struct where *where, uint32_t pid);
struct where where_copy(const struct where *where);
void where_deinit(struct where *where);
