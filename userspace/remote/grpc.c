// SPDX-License-Identifier: BSD-2-Clause
/* gRPC's message prefix, and the encodings of its timeout and message headers. */
#include "remote/grpc.h"

#include <ctype.h>
#include <endian.h>
#include <stdio.h>

#include "base/clock.h"

#define MAX_TIMEOUT_DIGITS 8

void grpc_put_prefix(uint32_t message_bytes, uint8_t prefix[GRPC_PREFIX_BYTES])
{
    uint32_t length = htobe32(message_bytes);

    prefix[0] = 0;
    memcpy(prefix + 1, &length, sizeof(length));
}

struct error *grpc_unframe(const void *body, size_t size, struct cursor *message)
{
    uint8_t is_compressed;
    uint32_t length;

    if (size < GRPC_PREFIX_BYTES)
        return error_new("the call has no message");
    struct cursor cursor = cursor_over(body, size);

    cursor_copy(&cursor, sizeof(is_compressed), &is_compressed);
    cursor_copy(&cursor, sizeof(length), &length);
    *message = cursor_slice(&cursor, be32toh(length));
    if (is_compressed)
        return error_new("the message is compressed (turn compression off)");
    if (cursor.failed || cursor_left(&cursor))
        return error_new("the message has %zu bytes, and says that it has %u",
                         size - GRPC_PREFIX_BYTES, be32toh(length));
    return NULL;
}

bool grpc_parse_timeout(const char *text, uint64_t *timeout_ns)
{
    static const char units[] = "HMSmun";
    static const uint64_t unit_ns[] = {3600 * SECOND, 60 * SECOND, SECOND,
                                       MILLISECOND,   MICROSECOND, 1};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;

    if (!digits || digits > MAX_TIMEOUT_DIGITS || !unit || text[digits + 1])
        return false;
    if (__builtin_mul_overflow(strtoull(text, NULL, 10), unit_ns[unit - units], timeout_ns))
        *timeout_ns = UINT64_MAX;
    return true;
}

char *grpc_escape(const char *text)
{
    char *escaped = allocate(strlen(text) + 1, strlen("%FF")), *end = escaped;

    for (const char *at = text; *at; at++) {
        /* HTTP/2 forbids a space at either end of a header. */
        bool is_inner_space = *at == ' ' && at != text && at[1];
        bool is_plain = is_inner_space || (*at > ' ' && *at <= '~' && *at != '%');

        if (is_plain)
            *end++ = *at;
        else
            end += snprintf(end, sizeof("%FF"), "%%%02X", (uint8_t)*at);
    }
    return escaped;
}

char *grpc_unescape(const char *text)
{
    char *plain = allocate(strlen(text) + 1, 1), *end = plain;

    for (const char *at = text; *at; at++) {
        if (*at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            *end++ = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *end++ = *at;
        }
    }
    return plain;
}
