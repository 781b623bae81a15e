// SPDX-License-Identifier: BSD-2-Clause
/* Decodes protobuf's wire format, one field at a time. */
#include "import/input/protobuf.h"

#include <protobuf-c/protobuf-c.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/files.h"

#define MAX_FIELD_NUMBER ((1U << 29) - 1)

/* Returns a cursor over up to `size` bytes of the message, and moves the window if necessary. */
static struct cursor read_window(struct protobuf_reader *protobuf, struct message message,
                                 size_t size)
{
    size = min_u64(size, message.end - message.at);
    if (message.at < protobuf->window_offset ||
        message.at + size > protobuf->window_offset + protobuf->window_bytes) {
        protobuf->input->progress.total = protobuf->size_bytes;
        progress_show(&protobuf->input->progress, message.at);
        protobuf->window_offset = message.at;
        protobuf->window_bytes =
            min_u64(sizeof(protobuf->window), protobuf->size_bytes - message.at);
        if (!read_all_at(protobuf->fd, message.at, protobuf->window_bytes, protobuf->window))
            input_file_fail(protobuf->input, message.at, "cannot read it (copy it again)");
    }
    return cursor_over(protobuf->window + (message.at - protobuf->window_offset), size);
}

bool protobuf_next_field(struct protobuf_reader *protobuf, struct message *message,
                         struct protobuf_field *field)
{
    if (message->at == message->end || protobuf->input->error)
        return false;
    struct cursor cursor = read_window(protobuf, *message, (size_t)2 * VARINT_MAX_BYTES);
    const uint8_t *start = cursor.at;
    uint64_t tag = cursor_varint(&cursor), number = tag >> 3, type = tag & 7, size = 0;
    bool is_valid = number && number <= MAX_FIELD_NUMBER;

    *field = (struct protobuf_field){.number = (uint32_t)number,
                                     .has_body = type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED};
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
            field->body = (struct message){.at = body, .end = message->at};
        return !protobuf->input->error;
    }
    if (is_valid && message->end == protobuf->size_bytes)
        input_file_fail(protobuf->input, protobuf->size_bytes,
                        "the file ends inside a field of an XSpace, so it is cut off or is not a "
                        "profile (let the profiler finish, and copy it again)");
    else
        input_file_fail(
            protobuf->input, message->at,
            "this is not a field of an XSpace, so the file is damaged or is not a profile "
            "(name torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX)");
    return false;
}

const char *protobuf_string(struct protobuf_reader *protobuf, struct message body)
{
    struct cursor cursor = read_window(protobuf, body, sizeof(protobuf->text) - 1);

    *(char *)mempcpy(protobuf->text, cursor.at, cursor_left(&cursor)) = '\0';
    return protobuf->text;
}
