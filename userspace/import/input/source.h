// SPDX-License-Identifier: BSD-2-Clause
/* The bytes of a profile, a window at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/progress.h"
#include "import/input/unpacker.h"

struct source {
    const struct unpacked *content;
    struct read_ahead *ahead; /* may be NULL */
    char *window;
    const char *at;
    const char *end;        /* a NUL is here, which ends any scan, and 8 bytes can be read */
    uint64_t window_offset; /* in the unpacked bytes */
    struct error *error;    /* the first */
    struct progress progress;
};

/* Reads the first window. Deinit it even if this fails. */
MUST_CHECK struct error *source_init(struct source *source, const struct unpacked *content);
void source_deinit(struct source *source);

/* Moves on to the next window. False at the end, and after a failure. */
bool source_refill(struct source *source);

static inline uint64_t source_offset(const struct source *source)
{
    return source->window_offset + (uint64_t)(source->at - source->window);
}

/* Keeps "at byte N: MESSAGE" unless there is an error already, and ends the input. */
PRINTF_LIKE(3, 4) void source_fail(struct source *source, uint64_t offset, const char *format, ...);
void source_fail_as_cut(struct source *source, uint64_t offset);

/* A descriptor, for the caller to close, through which all of it can be read in any order. */
MUST_CHECK struct error *source_spool(struct source *source, int *fd, uint64_t *size_bytes);

/* A nameless file under TMPDIR, and the error for a failure to use one. */
MUST_CHECK struct error *scratch_file_create(int *fd);
ERROR_CONSTRUCTOR struct error *scratch_file_error(int errnum);
