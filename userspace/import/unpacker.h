// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a file or a pipe, and inflates it if it is gzip's. zlib's gzread would do that too, but
 * cannot say how much of a pipe it has consumed, which is what tells a compression bomb.
 */
#pragma once

#include <zlib.h>

#include "base/error.h"

/* Real traces inflate 10 to 30 times. */
#define MAX_GZIP_INFLATION 200
#define FREE_GZIP_INFLATION_BYTES (64 << 20)

struct unpacker {
    int fd; /* borrowed */
    bool is_packed;
    bool has_ended;
    uint64_t read_bytes;
    uint64_t unpacked_bytes;
    struct error *error; /* why it ended, unless the file did */
    z_stream stream;
    uint8_t input[64 << 10];
};

/* Reads enough to tell whether the file is packed. */
struct unpacker *unpacker_create(int fd);
void unpacker_destroy(struct unpacker *unpacker);

/* Fills `out`, and returns how much that took: less than `size` only at the end or on an error. */
size_t unpacker_read(struct unpacker *unpacker, size_t size, char *out);
