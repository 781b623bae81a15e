// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the fields of a protobuf file through a small window. protobuf-c would not do: it unpacks
 * only whole messages, and an XSpace is one message of up to 2 GiB. An error is stored in the input
 * file, and ends every loop over fields.
 */
#pragma once

#include "formats/capture.h"
#include "import/input/input_file.h"

#define PROTOBUF_WINDOW_BYTES (64 << 10)

struct protobuf_reader {
    struct input_file *input;
    int fd;
    uint64_t size_bytes;
    uint64_t window_offset;
    size_t window_bytes;
    uint8_t window[PROTOBUF_WINDOW_BYTES];
    char text[CAPTURE_MAX_STRING_BYTES + 1];
};

/* The unread part of a message, as offsets in the file. */
struct message {
    uint64_t at;
    uint64_t end;
};

struct protobuf_field {
    uint32_t number;
    bool has_body;
    uint64_t value;      /* 0 unless the field is a varint */
    struct message body; /* empty unless the field is a string or a message */
};

/* Reads the next field of `message`. Returns false at its end, and after an error. */
bool protobuf_next_field(struct protobuf_reader *protobuf, struct message *message,
                         struct protobuf_field *field);

/* Returns a string field, truncated to fit `protobuf->text`, which the next call overwrites. */
const char *protobuf_string(struct protobuf_reader *protobuf, struct message body);
