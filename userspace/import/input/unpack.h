// SPDX-License-Identifier: BSD-2-Clause
/*
 * Unpacks a file or a pipe through any nesting of gzip, zstd, xz, bzip2, tar and zip. It makes one
 * pass, and writes nothing to disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/*
 * To stop decompression bombs, a file may inflate to MAX_INFLATION times its size, plus
 * ALWAYS_ALLOWED_BYTES. Real traces inflate 10 to 30 times.
 */
#define MAX_INFLATION 200
#define ALWAYS_ALLOWED_BYTES (64 << 20)

/* The unpacked content of a file, or of one member of an archive. */
struct unpacked_file {
    const char *path; /* for a member, ARCHIVE/MEMBER */
    int fd;           /* the outermost file's descriptor */
    bool is_packed;   /* if false, the content can be read straight from `fd` */
    bool is_member;   /* it comes from inside an archive */
    struct layer *layer;
};

struct unpack_visitor {
    bool (*wants_member)(const char *name);
    struct error *(*visit)(void *context, const struct unpacked_file *content);
    void *context;
};

/*
 * Calls the visitor for each unpacked file. "-" is standard input. Stops at the first error, whose
 * message begins with the path of the file or member.
 */
MUST_CHECK struct error *unpack_each(const char *path, const struct unpack_visitor *visitor);

/* Returns the number of bytes read, which is less than `size` only at the end or on an error. */
size_t unpacked_read(const struct unpacked_file *content, size_t size, char *out);

/* Returns the error that caused a short read, or NULL at the end. The caller owns it. */
MUST_CHECK struct error *unpacked_take_error(const struct unpacked_file *content);
