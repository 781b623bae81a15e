// SPDX-License-Identifier: BSD-2-Clause
/* Streams protobuf fragments, and patches the lengths of nested messages afterwards. */
#include "export/proto_stream.h"

#include <errno.h>

#include "base/cursor.h"

/* Lengths are varints padded to this size, which is enough for any protobuf message. */
#define LENGTH_BYTES 5

void proto_stream_deinit(struct proto_stream *stream)
{
    vector_deinit(&stream->buffer);
}

void proto_put(struct proto_stream *stream, const ProtobufCMessage *fragment)
{
    vector_reserve(&stream->buffer, protobuf_c_message_get_packed_size(fragment));
    fwrite_unlocked(stream->buffer.items, 1,
                    protobuf_c_message_pack(fragment, stream->buffer.items), stream->out);
}

off_t proto_open(struct proto_stream *stream, const ProtobufCMessageDescriptor *parent,
                 const char *field)
{
    uint64_t number = protobuf_c_message_descriptor_get_field_by_name(parent, field)->id;
    uint8_t bytes[VARINT_MAX_BYTES + LENGTH_BYTES] = {0};
    uint8_t *length = put_varint(bytes, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);

    fwrite(bytes, 1, (size_t)(length - bytes) + LENGTH_BYTES, stream->out);
    return ftello(stream->out);
}

void proto_close(struct proto_stream *stream, off_t body_offset)
{
    off_t end = ftello(stream->out);
    uint64_t length = (uint64_t)(end - body_offset);
    uint8_t bytes[LENGTH_BYTES];

    for (size_t i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        bytes[i] = (uint8_t)((length & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
    if (fseeko(stream->out, body_offset - LENGTH_BYTES, SEEK_SET) < 0 ||
        fwrite(bytes, sizeof(bytes), 1, stream->out) != 1 || fseeko(stream->out, end, SEEK_SET) < 0)
        stream->failure = stream->failure ?: errno;
}
