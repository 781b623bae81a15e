// SPDX-License-Identifier: BSD-2-Clause
/* The evidence for a finding or a hang: in words for a reader, and in fields for a program. */
#pragma once

#include "analyze/stacks/stacks.h"

#define EVIDENCE_MAX_CHARACTERS 1000

/* Lines of text, within a limit on their length. One that begins with spaces continues the last. */
struct evidence {
    VECTOR(char *) lines;
};

/* Adds the line if there is room. */
PRINTF_LIKE(2, 3) void evidence_add(struct evidence *evidence, const char *format, ...);
void evidence_add_frame(struct evidence *evidence, const char *prefix, const struct frame *frame);
void evidence_append(struct evidence *evidence, const struct evidence *more);
void evidence_deinit(struct evidence *evidence);

/* It owns its strings, which are NULL where unknown. */
struct where {
    VECTOR(uint32_t) pids;
    char *thread;
    char *resource;
    char *function;
    char *file;
    uint32_t line;
};

/* Only the first frame that it is given counts. */
void where_set_frame(struct where *where, const struct frame *frame);
void where_add_pid(struct where *where, uint32_t pid);
struct where where_copy(const struct where *where);
void where_deinit(struct where *where);
