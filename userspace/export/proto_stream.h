// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a protobuf message that is too big to build. Concatenated messages merge, so protobuf-c
 * packs one small fragment at a time, and the lengths around them are patched in afterwards.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdio.h>

#include "base/vector.h"

struct proto_stream {
    FILE *out; /* seekable */
    VECTOR(uint8_t) buffer;
    int failure; /* the errno of a failed seek; failed writes show in ferror */
};

void proto_stream_deinit(struct proto_stream *stream);

/* Adds the fields of `fragment` to the message that is open. */
void proto_put(struct proto_stream *stream, const ProtobufCMessage *fragment);

/* Opens a nested message in a field of `parent`. Give the result to proto_close. */
off_t proto_open(struct proto_stream *stream, const ProtobufCMessageDescriptor *parent,
                 const char *field);
void proto_close(struct proto_stream *stream, off_t opened);
