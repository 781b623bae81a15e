// SPDX-License-Identifier: BSD-2-Clause
/* The little-endian headers of a capture file; see docs/internals/capture-format.md. */
#pragma once

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are written as they are");

#define CAPTURE_MAGIC "\x89stallplane\n"
#define CAPTURE_TEXT_MAGIC "# stallplane capture"
#define CAPTURE_VERSION 1
#define CAPTURE_SUFFIX ".stallplane"

#define CHUNK_MAGIC "\xffSPC"
#define CHUNK_MAX_BYTES (1U << 20) /* before compression */
#define CHUNK_MAX_STORED_BYTES (CHUNK_MAX_BYTES + CHUNK_MAX_BYTES / 64)
#define CAPTURE_MAX_STRING_BYTES 8192

/* The limit on times and durations, so that adding or subtracting a few cannot overflow. */
#define CAPTURE_MAX_TIME_NS (UINT64_C(1) << 62)

struct capture_header {
    char magic[12];
    uint32_t version;
};
_Static_assert(sizeof(struct capture_header) == 16, "stored layout");

struct chunk_header {
    char magic[4];
    uint32_t stored_bytes;
    uint32_t raw_bytes;
    uint32_t record_count;
    uint64_t first_ns;
    uint64_t last_ns;
    uint32_t payload_crc; /* covers the stored bytes */
    uint32_t header_crc;  /* covers the fields above */
};
_Static_assert(sizeof(struct chunk_header) == 40, "stored layout");
