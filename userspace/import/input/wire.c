// SPDX-License-Identifier: BSD-2-Clause
#include "import/input/wire.h"

#include <protobuf-c/protobuf-c.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/files.h"

#define MAX_FIELD_NUMBER ((1U << 29) - 1)

/* Up to `size` bytes of the message. */
static struct cursor view(struct wire *wire, struct message message, size_t size)
{
    size = min_u64(size, message.end - message.at);
    if (message.at < wire->window_offset ||
        message.at + size > wire->window_offset + wire->window_bytes) {
        wire->source->progress.total = wire->size_bytes;
        progress_show(&wire->source->progress, message.at);
        wire->window_offset = message.at;
        wire->window_bytes = min_u64(sizeof(wire->window), wire->size_bytes - message.at);
        if (!read_all_at(wire->fd, message.at, wire->window_bytes, wire->window))
            source_fail(wire->source, message.at, "cannot read it (copy it again)");
    }
    return cursor_over(wire->window + (message.at - wire->window_offset), size);
}

bool wire_next(struct wire *wire, struct message *message, struct wire_field *field)
{
    if (message->at == message->end || wire->source->error)
        return false;
    struct cursor cursor = view(wire, *message, (size_t)2 * VARINT_MAX_BYTES);
    const uint8_t *start = cursor.at;
    uint64_t tag = cursor_varint(&cursor), type = tag & 7, size = 0;
    bool is_valid = tag >> 3 && tag >> 3 <= MAX_FIELD_NUMBER;

    *field =
        (struct wire_field){(uint32_t)(tag >> 3), type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED};
    if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
        field->value = cursor_varint(&cursor);
    else if (field->has_body)
        size = cursor_varint(&cursor);
    else if (type == PROTOBUF_C_WIRE_TYPE_64BIT || type == PROTOBUF_C_WIRE_TYPE_32BIT)
        size = type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    else
        is_valid = false;

    uint64_t body = message->at + (uint64_t)(cursor.at - start);
    if (is_valid && !cursor.failed && size <= message->end - body) {
        message->at = body + size;
        if (field->has_body)
            field->body = (struct message){body, message->at};
        return !wire->source->error;
    }
    if (is_valid && message->end == wire->size_bytes)
        source_fail(wire->source, wire->size_bytes,
                    "the file ends inside a field of an XSpace, so it is cut off or is no "
                    "profile (let the profiler finish, and copy it again)");
    else
        source_fail(wire->source, message->at,
                    "this is no field of an XSpace, so the file is damaged or is no profile (name "
                    "torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX)");
    return false;
}

const char *wire_text(struct wire *wire, struct message body)
{
    struct cursor cursor = view(wire, body, sizeof(wire->text) - 1);

    *(char *)mempcpy(wire->text, cursor.at, cursor_left(&cursor)) = '\0';
    return wire->text;
}
