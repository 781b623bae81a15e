// SPDX-License-Identifier: BSD-2-Clause
/* What gRPC adds to HTTP/2, for calls with one message each way and no compression. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/cursor.h"
#include "base/error.h"

#define GRPC_CONTENT_TYPE "application/grpc"
#define GRPC_PREFIX_BYTES 5 /* before each message: a compression flag, then a 32-bit length */

enum grpc_status {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

/* nghttp2 copies the name and the value when the header is submitted. */
static inline nghttp2_nv grpc_header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

void grpc_put_prefix(uint32_t message_bytes, uint8_t prefix[GRPC_PREFIX_BYTES]);

/* Checks the prefix of a complete body, and points `message` at the rest. */
MUST_CHECK struct error *grpc_unframe(const void *body, size_t size, struct cursor *message);

/* Parses a grpc-timeout header, such as "60S". A value that overflows becomes UINT64_MAX. */
bool grpc_parse_timeout(const char *text, uint64_t *timeout_ns);

/* These add and remove the percent-encoding of a grpc-message header. Each returns a new string. */
char *grpc_escape(const char *text);
char *grpc_unescape(const char *text);
