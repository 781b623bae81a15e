// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the plain contents of a file or a pipe, inside any nesting of gzip, zstd, xz, bzip2, tar
 * and zip, in one pass and with nothing written to disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Real traces inflate 10 to 30 times. */
#define MAX_INFLATION 200
#define FREE_INFLATION_BYTES (64 << 20)

/* One plain content: the file's own, or a member's. */
struct unpacked {
    const char *path; /* of a member: the archive's, a slash, and its own */
    int fd;           /* of the outermost file */
    bool is_packed;   /* else its bytes are that file's */
    bool is_member;
    struct layer *layer;
};

struct unpack_visitor {
    bool (*wants_member)(const char *name);
    struct error *(*visit)(void *context, const struct unpacked *content);
    void *context;
};

/* "-" is standard input. Stops at the first error, which begins with the path that it concerns. */
MUST_CHECK struct error *unpack_each(const char *path, const struct unpack_visitor *visitor);

/* Fills `out`, and returns how much that took: less than `size` only at the end or on an error. */
size_t unpacked_read(const struct unpacked *content, size_t size, char *out);

/* Why a read came short; NULL if the content had ended. */
MUST_CHECK struct error *unpacked_take_error(const struct unpacked *content);
