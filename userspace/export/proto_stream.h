// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a protobuf message that is too big to build in memory. Protobuf merges concatenated
 * messages, so protobuf-c packs one small fragment at a time. The lengths of enclosing messages are
 * patched in afterwards.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdio.h>

#include "base/vector.h"

struct proto_stream {
    FILE *out; /* must be seekable for proto_open */
    VECTOR(uint8_t) buffer;
    int failure; /* errno from a failed proto_close, or 0; other failures show in ferror */
};

void proto_stream_deinit(struct proto_stream *stream);

/* Adds the fields of `fragment` to the innermost message that is not yet closed. */
void proto_put(struct proto_stream *stream, const ProtobufCMessage *fragment);

/* Opens a nested message in a field of `parent`. Returns its body's offset, for proto_close. */
off_t proto_open(struct proto_stream *stream, const ProtobufCMessageDescriptor *parent,
                 const char *field);
void proto_close(struct proto_stream *stream, off_t body_offset);
