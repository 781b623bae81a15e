// SPDX-License-Identifier: BSD-2-Clause
/*
 * A bounds-checked cursor for parsing untrusted bytes, and LEB128 varints. A read past the end
 * returns zero and sets `failed`, so a parser needs to check only once, after a whole item.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VARINT_MAX_BYTES 10

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .end = (const uint8_t *)bytes + size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* Returns a cursor over the next `size` bytes and steps past them. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor->failed = true;
        return (struct cursor){.at = cursor->end, .end = cursor->end, .failed = true};
    }
    cursor->at += size;
    return cursor_over(cursor->at - size, size);
}

static inline void cursor_copy(struct cursor *cursor, size_t size, void *out)
{
    struct cursor slice = cursor_slice(cursor, size);

    if (slice.failed)
        memset(out, 0, size);
    else
        memcpy(out, slice.at, size);
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    if (__builtin_expect(cursor->at < cursor->end && *cursor->at < 0x80, true))
        return *cursor->at++;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    cursor->failed = true;
    return 0;
}

/* Reads a NUL-terminated string. The result points into the cursor's bytes. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;
    const uint8_t *terminator = memchr(start, 0, cursor_left(cursor));

    if (!terminator) {
        cursor->failed = true;
        return "";
    }
    cursor->at = terminator + 1;
    return (const char *)start;
}

/* Encodes a varint. Returns the position after it. */
static inline uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}
